"""Tables, heatmaps and pages."""
