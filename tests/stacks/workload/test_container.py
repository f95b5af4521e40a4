import pytest

from raydock.build.container import service_container


@pytest.mark.parametrize("name", ["cpu", "queue", "extras", "prebuilt", "host", "open", "fleet"])
def test_a_template_holds_the_whole_description_of_its_container(assembly, name, tmp_path):
    described, _ = service_container(assembly.environment, name, tmp_path)
    deployed = assembly.container(name)

    assert (deployed.arguments, deployed.variables) == (described.arguments, described.variables)
    if isinstance(described.package, str):
        assert deployed.package == described.package
    else:
        assert deployed.package.read_bytes() == described.package.read_bytes()
    if isinstance(described.image, str):
        assert deployed.image == described.image
    else:
        assert deployed.image.target == described.image.target
        assert deployed.image.build_args == described.image.build_args
