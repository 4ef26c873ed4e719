"""The commands against what one would write without them. Prints one JSON line a case.

Run: python -m benchmarks.interfaces.commands ROWS SEED [--brokers HOST:PORT]. Each figure is the best of a
few processes, run in turn with the peer's, and `ratio` is ours over the peer's. `send` needs the brokers.

With --inputs it gives `rank` the same votes in every kind of input instead, and the peer is `rank` on their
CSV file. --postgres URL, with no database's name, adds a query on PostgreSQL.
"""

import argparse
import bz2
import gzip
import json
import lzma
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, nullcontext
from pathlib import Path

import numpy as np
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.race import loads
from tests.servers import fresh_database, fresh_prefix

BETARANK = Path(sys.executable).with_name("betarank")
PARTITIONS = 12

# Read, last vote per voter, and a sort by Wilson's score. It checks nothing.
PANDAS = """
import sys, pandas as pd
votes = pd.read_csv(sys.argv[1], dtype={"thread": str, "comment": str, "voter": str}, keep_default_na=False)
votes = votes.sort_values("version", kind="stable")
votes = votes.drop_duplicates(["thread", "comment", "voter"], keep="last")
rows = votes.assign(up=votes.vote == 1, down=votes.vote == -1)
rows = rows.groupby(["thread", "comment"], sort=False)[["up", "down"]].sum().reset_index()
z, n = 1.281551565545, (rows.up + rows.down).clip(lower=1)
rows["key"] = (rows.up + z * z / 2 - z * (rows.up * rows.down / n + z * z / 4) ** 0.5) / (n + z * z)
rows = rows.sort_values(["thread", "key"], ascending=[True, False])
rows.drop(columns="key").to_csv(sys.stdout, index=False)
"""

CONFLUENT = """
import csv, json, sys
from confluent_kafka import Producer
path, brokers, topic = sys.argv[1:]
as_java = {"partitioner": "murmur2_random", "enable.idempotence": True}
producer = Producer({"bootstrap.servers": brokers, **as_java})
for row in csv.DictReader(open(path)):
    row["vote"], row["version"] = int(row["vote"]), int(row["version"])
    while True:
        try:
            producer.produce(topic, json.dumps(row), row["thread"])
            break
        except BufferError:
            producer.poll(0.01)
sys.exit(producer.flush())
"""


def write_votes(path, rows, seed):
    load = loads.make("site", rows, seed)
    columns = load.thread, load.comment, load.voter, load.vote, loads.FIRST_VERSION + np.arange(rows)
    with path.open("w") as file:
        file.write("thread,comment,voter,vote,version\n")
        for part in np.array_split(np.column_stack(columns), 100):
            file.writelines(
                f"t3_{t:x},t1_{c:x},t2_{u:x},{vote},{at}\n" for t, c, u, vote, at in part.tolist()
            )


def write_inputs(folder, rows, seed, postgres):
    """The same votes in every kind of input. Returns the arguments of `rank` for each, the CSV file first."""
    import msgspec
    import psycopg
    import pyarrow as pa
    from pyarrow import csv, parquet

    write_votes(path := folder / "votes.csv", rows, seed)
    text, table, inputs = path.read_bytes(), csv.read_csv(path), {"CSV": [path]}

    def add(name, data, *options):
        (folder / name).write_bytes(data)
        inputs[name] = [folder / name, *options]

    def json_lines(table):
        return b"".join(msgspec.json.Encoder().encode_lines(part.to_pylist()) for part in table.to_batches())

    add("gzip", gzip.compress(text, 1))
    add("zstd", pa.compress(text, "zstd"))
    add("bzip2", bz2.compress(text))
    add("xz", lzma.compress(text, preset=0))
    timed = table.set_column(4, "version", table["version"].cast(pa.timestamp("ms", "UTC")))
    csv.write_csv(timed, out := pa.BufferOutputStream())
    add("CSV with ISO times", out.getvalue())
    add("JSON Lines", lines := json_lines(table))
    add("JSON Lines with --columns", lines.replace(b'"voter"', b'"user"'), "--columns=voter=user")
    add("JSON array", b"[" + lines[:-1].replace(b"\n", b",\n") + b"]")
    parquet.write_table(table, out := pa.BufferOutputStream())
    add("Parquet", out.getvalue())

    create = "CREATE TABLE votes (thread text, comment text, voter text, vote int, version bigint)"
    with closing(sqlite3.connect(folder / "site.db")) as site, site:
        site.execute(create)
        for part in table.to_batches():
            cells = zip(*part.to_pydict().values(), strict=True)
            site.executemany("INSERT INTO votes VALUES (?, ?, ?, ?, ?)", cells)
    inputs["SQLite"] = [f"sqlite:///{folder}/site.db", "--query=SELECT * FROM votes"]
    if postgres:
        with psycopg.connect(postgres) as site:
            site.execute(f"DROP TABLE IF EXISTS votes; {create}")
            with site.cursor().copy("COPY votes FROM STDIN (FORMAT csv, HEADER)") as copy:
                copy.write(text)
        inputs["PostgreSQL"] = [postgres, "--query=SELECT * FROM votes"]
    return inputs


def race_inputs(rows, options):
    database = fresh_database(options.postgres) if options.postgres else nullcontext()
    with tempfile.TemporaryDirectory() as folder, database as postgres:
        with ProcessPoolExecutor(1) as pool:  # A child's peak memory starts from its parent's.
            inputs = pool.submit(write_inputs, Path(folder), rows, options.seed, postgres).result()
        commands = {name: [BETARANK, "rank", *given, "--format=csv"] for name, given in inputs.items()}
        runs = [{name: cost(command) for name, command in commands.items()} for _ in range(options.rounds)]
    for name in inputs:
        for unit in ("s", "CPU s", "MB"):
            ours, peer = (min(run[each][unit] for run in runs) for each in (name, "CSV"))
            report(f"rank {rows} rows of {name} against CSV", ours, peer, unit)


def cost(command, variables=None):
    started = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=variables)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)
    seconds = time.perf_counter() - started
    return {"s": seconds, "CPU s": usage.ru_utime + usage.ru_stime, "MB": usage.ru_maxrss / 1024}


def race(case, ours, peer, rounds, units=("s", "CPU s", "MB")):
    costs = [(cost(ours), cost(peer)) for _ in range(rounds)]
    for unit in units:
        report(case, *(min(run[unit] for run in side) for side in zip(*costs, strict=True)), unit)


def report(case, ours, peer, unit):
    ratio = round(ours / peer, 3) if peer else None
    line = {"case": case, "ours": round(ours, 3), "peer": round(peer, 3), "unit": unit, "ratio": ratio}
    print(json.dumps(line), flush=True)


def compiled_again(command):
    """How many kernels a command compiles on its second run."""
    for _ in range(2):
        run = subprocess.run(
            command, env=os.environ | {"NUMBA_DEBUG_CACHE": "1"}, capture_output=True, check=True
        )
    return run.stdout.count(b"[cache] data saved")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int)
    parser.add_argument("seed", type=int)
    parser.add_argument("--brokers")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--inputs", action="store_true")
    parser.add_argument("--postgres")
    options, python = parser.parse_args(), [sys.executable, "-c"]
    if options.inputs:
        race_inputs(options.rows, options)
        return
    for case, ours in (("--help", [BETARANK, "--help"]), ("import betarank", [*python, "import betarank"])):
        race(f"{case} against import numpy", ours, [*python, "import numpy"], 10, ["s"])

    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.csv"), Path(folder, "large.csv")
        with ProcessPoolExecutor(1) as pool:  # A child's peak memory starts from its parent's.
            list(pool.map(write_votes, [small, large], [20_000, options.rows], [options.seed] * 2))
        for command in (["rank", small], ["evaluate", small], ["compare", "5,0", "13,1"]):
            report(
                f"{command[0]} on a second run", compiled_again([BETARANK, *command]), 0, "kernels compiled"
            )

        rank = [BETARANK, "rank", large, "--format", "csv"]
        race(f"rank {options.rows} rows against pandas", rank, [*python, PANDAS, large], options.rounds)
        if not options.brokers:
            return
        with fresh_prefix(options.brokers) as prefix:
            admin = AdminClient({"bootstrap.servers": options.brokers})
            for created in admin.create_topics([NewTopic(f"{prefix}.votes", PARTITIONS)]).values():
                created.result()
            send = [BETARANK, "send", "--brokers", options.brokers, "--prefix", prefix]
            report("send on a second run", compiled_again([*send, small]), 0, "kernels compiled")
            loop = [*python, CONFLUENT, large, options.brokers, f"{prefix}.votes"]
            race(f"send {options.rows} rows against confluent-kafka", [*send, large], loop, options.rounds)


if __name__ == "__main__":
    main()
