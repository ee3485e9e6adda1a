"""From video frames to person tracks: shots, detections, tracklets, crops and masks."""
