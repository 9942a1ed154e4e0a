"""As much of the Hugging Face Hub as Tenon and huggingface_hub ask for."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NAME = "org/model"


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class MockHub(ThreadingHTTPServer):
    """Serves `files` as the model NAME. Weights are large files, kept behind a redirect."""

    def __init__(self, files: dict[str, bytes]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = files
        self.token: str | None = None
        # Sent in place of a file's content.
        self.damaged: dict[str, bytes] = {}
        self.storage_url = self.url
        self.downloads: list[str] = []
        self.credentials: list[str | None] = []
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    @property
    def commit(self) -> str:
        return digest(b"".join(self.files.values()))[:40]

    def stop(self) -> None:
        self.shutdown()
        self.server_close()

    def tree(self) -> list[dict[str, object]]:
        def entry(path: str, content: bytes) -> dict[str, object]:
            described = {"oid": digest(content), "size": len(content)}
            large = {"oid": "0" * 40, "lfs": described} if path.endswith(".safetensors") else {}
            return {"type": "file", "path": path, **described, **large}

        return [entry(path, content) for path, content in self.files.items()]


class _Handler(BaseHTTPRequestHandler):
    server: MockHub

    def do_GET(self) -> None:
        hub = self.server
        hub.credentials.append(self.headers["Authorization"])
        folder, file = self.path.rsplit("/", 1)
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            self.answer(401)
        elif self.path == f"/api/models/{NAME}/revision/main":
            self.answer(200, json.dumps({"sha": hub.commit}).encode())
        elif self.path == f"/api/models/{NAME}/tree/{hub.commit}":
            self.answer(200, json.dumps(hub.tree()).encode())
        elif folder not in ("/storage", f"/{NAME}/resolve/main", f"/{NAME}/resolve/{hub.commit}"):
            self.answer(404)
        elif file.endswith(".safetensors") and folder != "/storage" and self.command == "GET":
            self.answer(302, headers={"Location": f"{hub.storage_url}/storage/{file}"})
        else:
            if self.command == "GET":
                hub.downloads.append(file)
            headers = {"ETag": f'"{digest(hub.files[file])}"', "X-Repo-Commit": hub.commit}
            self.answer(200, hub.damaged.get(file, hub.files[file]), headers)

    do_HEAD = do_GET

    def answer(self, status: int, body: bytes = b"", headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)
