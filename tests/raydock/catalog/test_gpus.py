from raydock import catalog
from raydock.catalog.gpus import gpu_of


def test_cuda_sees_a_little_less_than_ec2_lists():
    known = [(gpu, each) for each in catalog.instances() if (gpu := gpu_of(each))]
    assert all(0.9 < gpu.memory_bytes / each.gpu_memory_bytes < 1 for gpu, each in known)


def test_the_families_whose_memory_is_not_known_are_those_that_the_docs_name():
    unknown = {i.name.partition(".")[0] for i in catalog.instances() if i.gpus and not gpu_of(i)}
    assert unknown == {"g6f", "gr6f", "g7", "p3dn", "p7-rubin"}
