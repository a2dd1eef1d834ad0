"""Reading any class map back, to measure its areas and hold it against labels."""
