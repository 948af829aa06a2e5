"""`python -m animator`, for machines where ImageMagick's `animate` comes first."""

from animator.cli.main import main

main()
