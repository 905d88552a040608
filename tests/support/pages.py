from html.parser import HTMLParser
from urllib.parse import unquote


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        if self.cdata_elem not in ("script", "style"):
            self.text += data


def reached_from(start):
    """Return every file that is reachable by links. A broken link raises an error."""
    seen, pending = set(), [start.resolve()]
    while pending:
        if (path := pending.pop()) not in seen:
            seen.add(path)
            text = path.read_text()
            links = Page(text).links if path.suffix == ".html" else []
            targets = (link for link in links if not link.startswith(("#", "data:")))
            pending += [(path.parent / unquote(link)).resolve() for link in targets]
    return seen
