"""Writing records, reading reports and finding a shelved value on a single node, in CPU time."""

import subprocess

from bench.report import Row, print_rows
from bench.servers import built, scratch

RECORDS = 2_000_000


def run() -> list[Row]:
    with scratch() as folder:
        output = subprocess.check_output([built("store_costs"), folder, str(RECORDS)], text=True)
    spent = {name: float(figure) for name, figure in (line.split("\t") for line in output.splitlines())}
    one, many, shelf, scan = map(spent.pop, ("one tenant", "many tenants", "shelf", "every record"))
    return [
        Row("writing a record, 1 tenant", f"{one:.1f} us", "", None),
        Row("writing a record, 100,000 tenants", f"{many / one:.1f}x that ({many:.1f} us)", "", None),
        Row("finding a shelved value of 2 kB", f"{shelf:.2f} us", "", None),
        Row(f"reading all {RECORDS:,} records of 1,000 tenants", f"{scan / 1000:.0f} ms", "", None),
    ] + [
        Row(name, f"1/{scan / time:.0f} of that ({time / 1000:.1f} ms)", "", None)
        for name, time in spent.items()
    ]


if __name__ == "__main__":
    print_rows(run())
