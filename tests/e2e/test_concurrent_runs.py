"""Several `ncf run` processes on one store."""


def test_three_concurrent_runs_all_publish_while_reader_keeps_its_version(published_project):
    published_project.run_command("versions")  # Rebuilds the copy's warehouse before the reader opens it.
    with published_project.connect_warehouse() as reader:
        dates = ["2025-03-11", "2025-03-13", "2025-03-12"]
        processes = [published_project.start_process("run", "--date", date) for date in dates]
        for process in processes:
            _, stderr = process.communicate()
            assert process.returncode == 0, stderr
        assert reader.execute("SELECT DISTINCT version FROM offer_scores").fetchall() == [("2025-03-10.1",)]

    assert set(published_project.statuses) == {"2025-03-10.1", "2025-03-11.1", "2025-03-12.1", "2025-03-13.1"}
    assert published_project.champion == "2025-03-13.1"
    for table in ("offer_scores", "offer_embeddings"):
        assert published_project.fetch_column(f"SELECT DISTINCT version FROM {table}") == ["2025-03-13.1"]
