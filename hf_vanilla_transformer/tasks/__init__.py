"""Translation and classification. All that differs between the two is in one object for each."""
