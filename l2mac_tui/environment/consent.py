"""Asks the user for the permissions that only they can give."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Literal

Permission = Literal["unsandboxed", "install", "network", "server"]
Answer = Literal["once", "always", "deny"]
Ask = Callable[[Permission, str], Awaitable[Answer]]


class Consent:
    """Remembers the user's answers until the application closes. With nobody to ask, every answer is no."""

    def __init__(self, ask: Ask | None = None) -> None:
        self._ask = ask
        self._asking = asyncio.Lock()  # lanes ask one at a time
        self._granted: set[Permission] = set()
        self._declined: set[str] = set()

    def is_granted(self, permission: Permission) -> bool:
        return permission in self._granted

    async def given(self, permission: Permission, what: str) -> bool:
        """Tell whether the user allows `what`. Ask, unless they have already answered "always"."""
        if self.is_granted(permission):
            return True
        async with self._asking:
            if self.is_granted(permission):  # the question before this one may have been answered with "always"
                return True
            if not self._ask:
                return False
            answer = await self._ask(permission, what)
            if answer == "always":
                self._granted.add(permission)
            return answer != "deny"

    async def offered(self, permission: Permission, what: str) -> bool:
        """Ask for something that the run can do without. After a no, the same thing is not asked again."""
        if what in self._declined:
            return False
        if await self.given(permission, what):
            return True
        self._declined.add(what)
        return False
