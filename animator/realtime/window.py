"""The live window: pictures out, and key presses in."""

import os
from typing import Literal, Self

from torch import Tensor

from animator.core.errors import AnimatorError
from animator.ops.sampling import resize

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
import pygame

Command = Literal[
    "quit", "reset", "next", "previous", "stronger", "weaker", "mirror", "freeze", "snapshot", "record", "inset", "help"
]

_KEYS: dict[str, tuple[Command, str]] = {
    "q": ("quit", "Quit"),
    "r": ("reset", "Reset the rest pose"),
    "right": ("next", "Next source"),
    "left": ("previous", "Previous source"),
    "up": ("stronger", "More strength"),
    "down": ("weaker", "Less strength"),
    "m": ("mirror", "Mirror this window"),
    "space": ("freeze", "Freeze"),
    "s": ("snapshot", "Save a snapshot"),
    "v": ("record", "Start or stop recording"),
    "c": ("inset", "Show the camera"),
    "h": ("help", "This help"),
}
_INSET_DIVISOR = 4  # the window is this many times as wide as the camera inset
_LINE_HEIGHT = 22  # pixels


class PreviewWindow:
    """A resizable window that shows the live result and reads the keyboard."""

    def __init__(self, size: tuple[int, int], *, inset: bool) -> None:
        self._shown = {"mirror": True, "inset": inset, "help": False}
        try:
            pygame.display.init()
            if pygame.display.get_driver() in ("offscreen", "dummy") and "SDL_VIDEODRIVER" not in os.environ:
                raise pygame.error("there is no screen")
            self._screen = pygame.display.set_mode(size, pygame.RESIZABLE)
        except pygame.error as error:
            raise AnimatorError(f"The window cannot be opened: {error}. Use `window=False` with `record`.") from error
        pygame.display.set_caption("animator")
        pygame.font.init()
        self._font = pygame.font.Font(None, _LINE_HEIGHT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pygame.quit()

    def commands(self) -> list[Command]:
        """Return the commands typed since the last call, after applying those that only change the view."""
        commands: list[Command] = []
        for event in pygame.event.get():
            name = pygame.key.name(event.key) if event.type == pygame.KEYDOWN else ""
            if event.type == pygame.QUIT or name == "escape":
                commands.append("quit")
            elif name in _KEYS and (command := _KEYS[name][0]) in self._shown:
                self._shown[command] = not self._shown[command]
            elif name in _KEYS:
                commands.append(command)
        return commands

    def show(self, result: Tensor, camera: Tensor, status: str) -> None:
        """Draw the (height, width, 3) uint8 result, a status line and, if switched on, the camera's picture."""
        area = self._screen.get_rect()
        self._screen.fill("black")
        self._draw(result, pygame.Rect(0, 0, result.shape[1], result.shape[0]).fit(area))
        if self._shown["inset"]:
            corner = pygame.Rect(0, 0, area.width // _INSET_DIVISOR, area.height // _INSET_DIVISOR)
            inset = pygame.Rect(0, 0, camera.shape[1], camera.shape[0]).fit(corner)
            self._draw(camera, inset.move_to(bottomright=area.bottomright))
        keys = [f"{key.upper()}: {meaning}" for key, (_, meaning) in _KEYS.items()]
        for row, line in enumerate([status, *(keys if self._shown["help"] else ["H: help"])]):
            self._screen.blit(self._font.render(f" {line} ", True, "white", "black"), (0, row * _LINE_HEIGHT))
        pygame.display.flip()

    def _draw(self, picture: Tensor, place: pygame.Rect) -> None:
        if place.width and place.height:
            pixels = resize(picture, *place.size).contiguous().numpy()
            surface = pygame.image.frombuffer(pixels.data, place.size, "RGB")
            self._screen.blit(pygame.transform.flip(surface, self._shown["mirror"], False), place)
