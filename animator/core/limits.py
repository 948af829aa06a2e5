"""The most that inputs may ask for. Each is well above what people really bring."""

MOST_PIXELS = 178_000_000  # in a picture; Pillow's own limit
MOST_VIDEO_PIXELS = 100_000_000  # in a frame; 8K has 33 million
MOST_FRAME_RATE = 2000
MOST_FACES = 64  # animated at once
MOST_TABLE_BYTES = 2_000_000_000
MOST_LINE_LENGTH = 1_000_000  # in a table
MOST_POINT_FILE_BYTES = 10_000_000
MOST_PRESET_SECONDS = 24 * 3600
MOST_UPLOAD_BYTES = 20_000_000_000  # of a file that is added to the studio
MOST_JOBS = 100_000
MOST_MOTION_FRAMES = 20_000_000
SAMPLE_RATE = 16_000  # of the sound that speech is read from
