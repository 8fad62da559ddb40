import sys

from ncf_pipeline.cli.main import run_console_script

sys.exit(run_console_script())
