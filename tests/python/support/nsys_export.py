"""Writes small SQLite files with the tables of an Nsight Systems export. Times are microseconds."""

import sqlite3
import struct
from contextlib import closing

EPOCH_NS = 1_780_000_000 * 10**9
MARK, THREAD_NAME, PUSH_POP, START_END = 34, 39, 59, 60
NCCL_DOMAIN, MESSAGE_SCHEMA = 1, 2**24 + 7


class NsysExport:
    """Rows belong to the process `pid` and its GPU `device`, which may be changed between them."""

    def __init__(self, pid=100, device=0, start_ns=EPOCH_NS):
        self.pid, self.device = pid, device
        self.tables = {"TARGET_INFO_SESSION_START_TIME": [{"utcEpochNs": start_ns}]}
        self.strings = {}
        self.last_link = 0

    def add(self, table, **columns):
        self.tables.setdefault(table, []).append(columns)

    def string(self, text):
        return self.strings.setdefault(text, 10 * len(self.strings))

    def thread(self, tid=None):
        return 1 << 48 | self.pid << 24 | (self.pid if tid is None else tid)

    def timed(self, table, start, end, **columns):
        self.add(table, start=start * 1000, end=None if end is None else end * 1000, **columns)

    def range(self, text, start, end, kind=PUSH_POP, tid=None, **columns):
        columns |= {"eventType": kind, "text": text, "globalTid": self.thread(tid)}
        self.timed("NVTX_EVENTS", start, end, **columns)

    def nccl(self, name, start, end, communicator=None, size=0):
        columns = {"textId": self.string(name), "domainId": NCCL_DOMAIN}
        if communicator is not None:
            entries = [("NCCL communicator ID", None), ("Message size [bytes]", 8)]
            self.tables["NVTX_PAYLOAD_SCHEMA_ENTRIES"] = [
                {"domainId": NCCL_DOMAIN, "schemaId": MESSAGE_SCHEMA, "name": key, "offset": offset}
                for key, offset in entries
            ]
            payload = struct.pack("<6Q", NCCL_DOMAIN, MESSAGE_SCHEMA, 16, 32, communicator, size)
            columns["binaryData"] = payload.hex() if self.pid % 2 else payload
        self.range(None, start, end, **columns)

    def call(self, name, start, end, kind=0):
        """Returns the call's link."""
        self.last_link += 1
        columns = {"eventClass": kind, "globalTid": self.thread(), "nameId": self.string(name)}
        self.timed(
            "CUPTI_ACTIVITY_KIND_RUNTIME", start, end, correlationId=self.last_link, **columns
        )
        return self.last_link

    def activity(self, kind, start, end, link, stream=7, **columns):
        place = {"globalPid": self.thread(0), "deviceId": self.device, "streamId": stream}
        columns = place | {"contextId": 1, "correlationId": link} | columns
        self.timed(f"CUPTI_ACTIVITY_KIND_{kind}", start, end, **columns)

    def kernel(self, name, launched, start, end, stream=7, **columns):
        """With a launch call that takes 1 us."""
        link = self.call("cudaLaunchKernel_v7000", launched, launched + 1)
        self.activity(
            "KERNEL", start, end, link, stream, demangledName=self.string(name), **columns
        )

    def write(self, path, *statements):
        """`statements` are run on it afterwards."""
        path.parent.mkdir(exist_ok=True)
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("CREATE TABLE StringIds (id INTEGER NOT NULL PRIMARY KEY, value TEXT)")
            strings = [(number, text) for text, number in self.strings.items()]
            database.executemany("INSERT INTO StringIds VALUES (?, ?)", strings)
            for table, rows in self.tables.items():
                columns = list({key: None for row in rows for key in row})
                database.execute(f"CREATE TABLE {table} ({', '.join(f'[{c}]' for c in columns)})")
                database.executemany(
                    f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})",
                    [[row.get(key) for key in columns] for row in rows],
                )
            for statement in statements:
                database.execute(statement)
        return path
