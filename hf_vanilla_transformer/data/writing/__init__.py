"""What the commands write: folders, cards and figures."""
