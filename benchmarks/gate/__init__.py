"""The rejections of consecutive nightly runs, on healthy and on faulty feeds."""
