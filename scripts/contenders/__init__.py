"""The rows of the benchmark: `task` stages their input, `jobs` lists them, and the other modules run them."""
