"""Names for the 478 landmarks. Left and right are the picture's; every curve runs from left to right."""

POINT_COUNT = 478
MESH_POINT_COUNT = 468  # the rest are irises

# fmt: off
OVAL = [  # clockwise from the top of the forehead
    10, 338, 297, 332, 284, 251, 389, 356, 454, 323, 361, 288, 397, 365, 379, 378, 400, 377,
    152, 148, 176, 149, 150, 136, 172, 58, 132, 93, 234, 127, 162, 21, 54, 103, 67, 109,
]
UPPER_LIP = [  # four rows, from the opening outwards; each includes both corners
    [78, 191, 80, 81, 82, 13, 312, 311, 310, 415, 308],
    [62, 183, 42, 41, 38, 12, 268, 271, 272, 407, 292],
    [76, 184, 74, 73, 72, 11, 302, 303, 304, 408, 306],
    [61, 185, 40, 39, 37, 0, 267, 269, 270, 409, 291],
]
LOWER_LIP = [
    [78, 95, 88, 178, 87, 14, 317, 402, 318, 324, 308],
    [62, 96, 89, 179, 86, 15, 316, 403, 319, 325, 292],
    [76, 77, 90, 180, 85, 16, 315, 404, 320, 307, 306],
    [61, 146, 91, 181, 84, 17, 314, 405, 321, 375, 291],
]
UPPER_LIDS = [  # per eye, three rows from the opening outwards
    [[33, 246, 161, 160, 159, 158, 157, 173, 133], [130, 247, 30, 29, 27, 28, 56, 190, 243],
     [226, 113, 225, 224, 223, 222, 221, 189, 244]],
    [[362, 398, 384, 385, 386, 387, 388, 466, 263], [463, 414, 286, 258, 257, 259, 260, 467, 359],
     [464, 413, 441, 442, 443, 444, 445, 342, 446]],
]
LOWER_LIDS = [
    [[33, 7, 163, 144, 145, 153, 154, 155, 133], [130, 25, 110, 24, 23, 22, 26, 112, 243],
     [226, 31, 228, 229, 230, 231, 232, 233, 244]],
    [[362, 382, 381, 380, 374, 373, 390, 249, 263], [463, 341, 256, 252, 253, 254, 339, 255, 359],
     [464, 453, 452, 451, 450, 449, 448, 261, 446]],
]
BROWS = [[70, 63, 105, 66, 107, 46, 53, 52, 65, 55], [336, 296, 334, 293, 300, 285, 295, 282, 283, 276]]
SKULL = [  # points that expressions hardly move
    10, 109, 338, 67, 297, 103, 332, 54, 284, 21, 251, 162, 389, 127, 356, 234, 454, 34, 264, 139, 368,
    168, 6, 197, 195, 5, 122, 351, 196, 419, 33, 133, 362, 263, 130, 359, 243, 463, 244, 464, 226, 446,
]
# fmt: on
IRISES = [468, 473]  # centres; the four points after each lie on its rim
EYE_CORNERS = (33, 263)  # the outer ones; their distance, the eye span, is the unit of face size
TEMPLES = (234, 454)
FOREHEAD, NOSE_TIP, NOSE_BASE, CHIN = 10, 1, 2, 152


def outline(upper: list[int], lower: list[int]) -> list[int]:
    """The closed curve around an opening."""
    return upper + lower[-2:0:-1]
