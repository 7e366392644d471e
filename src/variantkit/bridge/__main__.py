import os

if __name__ == "__main__":
    parent = os.getppid()  # before the slow imports, during which LocalAI may die
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")  # its children only exec

    from .server import serve

    os._exit(serve(parent))  # without waiting for the threads of calls
