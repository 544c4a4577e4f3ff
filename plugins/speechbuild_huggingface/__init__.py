"""For Hugging Face's libraries: a model's inputs and labels, Orpheus's rows, and Parquet files."""
