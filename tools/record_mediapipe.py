"""Records MediaPipe's own landmarks on the example portraits, as the oracle for tests/test_tracking.py.

Run it from the repository's root, in a separate environment that has mediapipe==0.10.21.
"""

import cv2
import mediapipe
import numpy as np

REPEATS = 12  # each pass crops around the landmarks of the one before

passes = {}
for name in ("source", "source2"):
    picture = cv2.cvtColor(cv2.imread(f"examples/{name}.jpg"), cv2.COLOR_BGR2RGB)
    height, width = picture.shape[:2]
    with mediapipe.solutions.face_mesh.FaceMesh(refine_landmarks=True) as mesh:
        faces = [mesh.process(picture).multi_face_landmarks[0].landmark for _ in range(REPEATS)]
    passes[name] = np.float32([[(p.x * width, p.y * height, p.z * width) for p in face] for face in faces])
np.savez_compressed("tests/data/mediapipe.npz", **passes)
