import json

import pytest
from hypothesis import given

from dcamodel import InputError, Scenario
from dcamodel.drafting.machine import machine_table
from dcamodel.traces.lscpu import read_lscpu
from tests.traces.mangling import mangled

LABELS = {
    "en": "CPU(s):|Vendor ID:|Model name:|CPU family:|Model:|Thread(s) per core:|"
    "Core(s) per socket:|Socket(s):|Stepping:|L3 cache:|NUMA node(s):|NUMA node{} CPU(s):",
    "fr": "Processeur(s)\xa0:|Constructeur\xa0:|Nom de modèle\xa0:|Famille\xa0:|Modèle\xa0:|"
    "Thread(s) par cœur\xa0:|Cœur(s) par socket\xa0:|Socket(s)\xa0:|Révision\xa0:|Cache L3\xa0:|"
    "Nœud(s) NUMA\xa0:|Nœud NUMA\xa0{} de processeur(s)\xa0:",
    "zh": "CPU:|厂商 ID：|型号名称：|CPU 系列：|型号：|每个核的线程数：|每个座的核数：|座：|步进：|"
    "L3 缓存：|NUMA 节点：|NUMA 节点{} CPU：",
    "hr": "CPU(-a)|ID:|Ime modela:|Familija:|Model:|Dretvi:|Jezgri:|CPU podnožja:|Korak:|L3:|"
    "NUMA čvor(ovi):|NUMA node{} CPU(s):",
}
NEW_ORDER, OLD_ORDER = range(11), (0, 5, 6, 7, 10, 1, 3, 4, 2, 8, 9)
UNLISTED = "Intel(R) Xeon(R) Gold 6269Y CPU @ 3.20GHz"
GUEST = "Hypervisor vendor: KVM\n"


def fields(name=UNLISTED, model=85, l3="55 MiB", nodes=2, language="en", order=NEW_ORDER):
    """Two sockets of 12 cores with two threads."""
    *labels, node = LABELS[language].split("|")
    values = [48, "GenuineIntel", name, 6, model, 2, 12, 2, 7, l3, nodes]
    each = 48 // nodes
    cpus = [(node.format(n), f"{n * each}-{n * each + each - 1}") for n in range(nodes)]
    return [(labels[index], str(values[index])) for index in order] + cpus


def lscpu(*arguments, **options):
    return "".join(f"{label:<34}{value}\n" for label, value in fields(*arguments, **options))


def caches(sets, ways):
    return f"NAME ONE-SIZE WAYS TYPE SETS\nL3 1M {ways} Unified {sets}\n"


def draft(text):
    warnings = []
    table = machine_table(read_lscpu(text.splitlines()), "lscpu", warnings.append)
    machine = {key: entry.value for key, entry in table.items() if entry.active}
    workload = {"cores": 1, "rx_ring": 64, "packet_bytes": 64, "rate": "1G"}
    return Scenario.from_dict({"machine": machine, "workload": workload}).machine, str(warnings)


@pytest.mark.parametrize("language", LABELS)
@pytest.mark.parametrize(
    ("order", "l3"),
    [
        (OLD_ORDER, "36608K"),
        (OLD_ORDER, "71,5 MiB"),
        (NEW_ORDER, "71.5 MiB (2 Instanzen)"),
        (NEW_ORDER, "74973184 (2 instances)"),
    ],
)
def test_languages_releases_and_json_read_alike(language, order, l3):
    options = {"l3": l3, "nodes": 4, "language": language, "order": order}
    listed = [{"field": label, "data": value} for label, value in fields(**options)]
    for text in (lscpu(**options), json.dumps({"lscpu": listed}, indent=2)):
        machine, _ = draft(text)
        assert (machine.generation, machine.llc_sets) == ("cascade-lake", 53248)
        assert (machine.cores, machine.snc, machine.smt) == (12, 2, True)


@pytest.mark.parametrize(
    ("text", "sets", "ways", "warned"),
    [
        (lscpu("INTEL(R) XEON(R) GOLD 6530", 207, "320 MiB"), 131072, 20, "[]"),
        (lscpu("Intel(R) Xeon(R) D-1718T", 108, "20 MiB"), 8192, 20, "[]"),
        (lscpu("INTEL(R) XEON(R) PLATINUM 8582C", 207, "600 MiB"), 245760, 20, "not a listed"),
        (lscpu("Genuine Intel(R) CPU 0000%@", 143, "210 MiB"), 114688, 15, "Sapphire"),
        (lscpu("Xeon E5-1680 v2", 62, "12288K"), 12288, 16, "Ivy Bridge"),
        (lscpu(f"Intel(R) Xeon(R) Gold 62\n{'':34}30 CPU"), 40960, 11, "[]"),
        (lscpu(l3="?"), 32768, 11, "stands in"),
        # `lscpu -C` outranks the table, which outranks a bare size.
        (lscpu("Xeon D-1736", 108) + caches(20480, 12), 20480, 12, "[]"),
        (lscpu("Xeon Gold 6140") + caches(32768, 11), 32768, 11, "the host's is used"),
        (lscpu("Xeon Gold 6140") + "NAME ONE-SIZE WAYS\nL3 24,8M 11", 36864, 11, "[]"),
        (lscpu() + '{"caches":[{"name":"L3","ways":11,"sets":53248}]}', 53248, 11, "[]"),
        (lscpu("Xeon Gold 6140"), 36864, 11, "the part's is used"),
        # Under Cluster-on-Die, each cache is half of a socket's.
        (lscpu("Xeon E5-2696 v4", 79, "28160K", 4), 45056, 20, "55 MiB"),
        (lscpu("Xeon E5-2696 v4", 79, "110 MiB (4 instances)", 4), 45056, 20, "55 MiB"),
        (lscpu("Xeon E5-2680 v4", 79, nodes=4) + caches(14336, 20), 28672, 20, "[]"),
        # Guests.
        (lscpu("Xeon Gold 6140") + GUEST + caches(16384, 16), 36864, 11, "virtual"),
        (lscpu("Intel(R) Xeon(R) CPU", 85, "33 MiB (1 instance)") + GUEST, 49152, 11, "virtual"),
        (lscpu("Intel Xeon Processor (GraniteRapids)", 173, "32 MiB") + GUEST, 344064, 16, "stand"),
        (lscpu("Intel Core Processor (Haswell, no TSX)", 60, "16384K") + GUEST, 16384, 20, "stand"),
        (lscpu(l3="32 MiB", language="zh") + "超管理器厂商： KVM", 32768, 11, "virtual"),
    ],
)
def test_geometry(text, sets, ways, warned):
    machine, warnings = draft(text)
    assert (machine.llc_sets, machine.llc_ways) == (sets, ways)
    assert warned in warnings


@pytest.mark.parametrize(
    ("text", "snc"),
    [
        (lscpu("Intel(R) Xeon(R) 6980P", 173, "1008 MiB", 6), 3),
        (lscpu("Xeon CPU Max 9480", 143) + "NUMA node2 CPU(s):\nNUMA node3 CPU(s):", 1),
        (lscpu(nodes=1), 1),
        (lscpu(nodes=8), 1),
        (lscpu(nodes=4) + GUEST, 1),
        (lscpu("Xeon Platinum 9242", 85, "143 MiB (4 instances)", 4), 2),
    ],
)
def test_only_real_nodes_with_cpus_are_clusters(text, snc):
    assert draft(text)[0].snc == snc


def test_cores_that_share_an_l2_get_a_share_each():
    text = lscpu("Intel(R) Xeon(R) 6780E", 175) + "NAME WAYS SETS\nL2 16 4096"
    assert draft(text)[0].l2_sets == 1024


def test_cpuinfo_is_read_too():
    text = f"model: 85\nmodel name\t: {UNLISTED}\ncache size: 36608 KB\nsiblings: 8\ncpu cores: 4"
    machine, _ = draft(text)
    assert (machine.generation, machine.llc_sets, machine.smt) == ("cascade-lake", 53248, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Anbieterkennung: AuthenticAMD\nModellname: AMD EPYC 7763", "not an Intel CPU"),
        (lscpu("Intel(R) Xeon(R) E-2388G CPU", 167), "no DDIO"),
        (lscpu("Intel(R) Core(TM) i9-7900X CPU", 85), "not one of the server"),
        (lscpu("QEMU Virtual CPU version 2.5+", 6) + GUEST, "virtual machine may hide"),
        (caches(36864, 11), "names no CPU"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        draft(text)


@given(mangled(lscpu(nodes=4) + caches(53248, 11)) | mangled(lscpu(language="zh")))
def test_damaged_output_gives_a_machine_or_a_refusal(text):
    try:
        machine, _ = draft(text)
    except InputError:
        return
    assert machine.llc_sets > 0
