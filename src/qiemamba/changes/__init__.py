"""What changed between two dates, from their imagery or from their maps."""
