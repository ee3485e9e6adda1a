"""Named keypoints: layouts, readers, resampling and normalising."""
