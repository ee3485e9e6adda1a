"""`jegal annotate`: every gesture with its stroke, apex and hand, from keypoints alone."""
