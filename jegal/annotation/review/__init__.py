"""The page on which a person reviews and corrects what `annotate` or `spot` found."""
