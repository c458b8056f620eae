"""What only the user can allow."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Literal

Permission = Literal["unsandboxed", "install", "network"]
Answer = Literal["once", "always", "deny"]
Ask = Callable[[Permission, str], Awaitable[Answer]]


class Consent:
    """With nobody to ask, the answer is no. "Always" lasts until the product is closed."""

    def __init__(self, ask: Ask | None = None) -> None:
        self._ask = ask
        self._asking = asyncio.Lock()  # lanes ask one at a time
        self._granted: set[Permission] = set()
        self._declined: set[str] = set()

    def is_granted(self, permission: Permission) -> bool:
        return permission in self._granted

    async def given(self, permission: Permission, what: str) -> bool:
        if permission in self._granted:
            return True
        async with self._asking:
            if permission in self._granted:  # by the answer that this one waited for
                return True
            answer = await self._ask(permission, what) if self._ask else "deny"
            if answer == "always":
                self._granted.add(permission)
            return answer != "deny"

    async def offered(self, permission: Permission, what: str) -> bool:
        """For what the run can do without: after a no, the same thing is not asked again."""
        if what not in self._declined and await self.given(permission, what):
            return True
        self._declined.add(what)
        return False
