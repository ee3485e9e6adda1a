"""The layout of a person's keypoints: MediaPipe's 33 pose points, then 21 for each hand.

An array of them is `[T, 75, 3]`: x and y in pixels of the upright frame, then confidence from 0
to 1. A point that was not found has confidence 0, as the two mouth points always do.
"""

POSE_POINTS = 33
HAND_POINTS = 21
POINTS = POSE_POINTS + 2 * HAND_POINTS

NOSE = 0
UPPER_HEAD = slice(0, 9)
MOUTH = slice(9, 11)
SHOULDERS = slice(11, 13)  # left, then right, as in every pair
ELBOWS = slice(13, 15)
WRISTS = slice(15, 17)
HIPS = slice(23, 25)
UPPER_BODY = slice(11, 25)
LEFT_HAND = slice(POSE_POINTS, POSE_POINTS + HAND_POINTS)
RIGHT_HAND = slice(POSE_POINTS + HAND_POINTS, POINTS)

VISIBLE = 0.5  # the confidence from which a point counts as seen

EYES = [2, 5]
EARS = slice(7, 9)
HEAD = slice(0, 11)
ARMS = slice(11, 23)  # from the shoulders to the pose network's rough fingers
PINKIES = slice(17, 19)
INDEX_FINGERS = slice(19, 21)
KNEES = slice(25, 27)
FEET = slice(27, 33)
