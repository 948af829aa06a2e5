"""Pictures with known landmarks: a cartoon face, and hands."""

import cv2
import numpy as np

CARTOON = {
    "left_eye_outer": (120, 180), "left_eye_inner": (176, 180), "left_eye_top": (148, 160),
    "left_eye_bottom": (148, 200),
    "right_eye_inner": (224, 180), "right_eye_outer": (280, 180), "right_eye_top": (252, 160),
    "right_eye_bottom": (252, 200), "nose_tip": (200, 235), "mouth_left": (160, 275), "mouth_right": (240, 275),
    "chin": (200, 340), "left_cheek": (75, 215), "right_cheek": (325, 215), "forehead": (200, 95),
}  # fmt: skip
HAND_CURVES = {f"finger{finger}": [[0, 1 + 2 * finger, 2 + 2 * finger]] for finger in range(4)}


def cartoon():
    """A green cat."""
    picture = np.full((400, 400, 3), (250, 235, 200), np.uint8)
    fur = (70, 170, 110)
    for side in (-1, 1):
        cv2.fillPoly(picture, [np.array([(200 + side * x, y) for x, y in ((30, 100), (115, 35), (120, 170))])], fur)
    cv2.ellipse(picture, (200, 210), (130, 130), 0, 0, 360, fur, -1, cv2.LINE_AA)
    for x in (148, 252):
        cv2.ellipse(picture, (x, 180), (28, 20), 0, 0, 360, (255, 255, 255), -1, cv2.LINE_AA)
        cv2.circle(picture, (x, 180), 11, (20, 20, 20), -1, cv2.LINE_AA)
    cv2.circle(picture, (200, 235), 8, (230, 120, 140), -1, cv2.LINE_AA)
    cv2.line(picture, (160, 275), (240, 275), (40, 40, 40), 3, cv2.LINE_AA)
    return picture


def hand(spread, bends, colour):
    """A picture, and the wrist, then each finger's knuckle and tip."""
    points = [np.array([48.0, 84])]
    for finger, bend in enumerate(bends):
        angle = (finger - 1.5) * spread
        points.append(points[0] + 34 * np.array([np.sin(angle), -np.cos(angle)]))
        points.append(points[-1] + 28 * np.array([np.sin(angle + bend), -np.cos(angle + bend)]))
    picture = np.full((96, 96, 3), 20, np.uint8)
    for (curve,) in HAND_CURVES.values():
        cv2.polylines(picture, [np.array(points)[curve].round().astype(np.int32)], False, colour, 7, cv2.LINE_AA)
    return picture, np.array(points).tolist()
