"""Shots, person tracks, keypoints, crops and the face mask."""
