"""The browser client. Pages are rendered here, from the same functions that the API calls."""

from tinsmith.web import chat, entrance, setup

ROUTERS = [chat.pages, chat.actions, setup.pages, setup.actions, entrance.pages]
