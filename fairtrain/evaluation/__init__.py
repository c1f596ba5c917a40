"""Run the searches on a model's rejections, and measure the result."""
