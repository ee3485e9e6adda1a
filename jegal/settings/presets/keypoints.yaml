# The full-size model on keypoints. Its values are the defaults in jegal/settings/tree.py.
