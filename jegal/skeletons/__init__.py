"""`jegal track`: a recording's keypoints as a table, an array or a video."""
