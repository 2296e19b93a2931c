"""What the scripted model says in place of Gemini."""

import re

from turnscope_examples.scripted import Conversation, Reply, call


def researcher(tool: str, chat: Conversation) -> Reply:
    if (found := chat.latest(tool)) is None:
        topic = re.sub(r"^.*\b(about|on)\s+", "", chat.message).strip(" ?.")
        return [call(tool, query=topic)]
    findings = (
        f"- {result['extract'].partition('. ')[0]} ({result['url']})"
        for result in found.get("results", [])[:6]
    )
    return "\n".join(findings) or "This source has nothing on it."


def writer(chat: Conversation) -> Reply:
    notes = re.findall(r"<(\w+)>(.+?)</\1>", chat.instruction, re.DOTALL)
    sections = ["\n".join([f"From {source}:", *text.splitlines()[:3]]) for source, text in notes]
    if missing := re.search(r"Unavailable sources: (\w.*)", chat.instruction):
        sections.append(f"I could not reach {missing[1]}, so this may be incomplete.")
    return "\n\n".join(sections)
