"""What shapes are plausible: the constrain step."""
