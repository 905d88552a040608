from auditor.pipeline.build_inputs import BuildInputs, changed_inputs
from auditor.spec.load import load_variant


def test_a_key_that_an_earlier_release_lacked_changes_only_if_it_is_set():
    def inputs(variant):
        return BuildInputs(variant=variant, sources=[], toolchain=None, commands=[])

    current = load_variant("cpu-ucx").as_data()
    earlier = inputs({key: value for key, value in current.items() if key != "debug_info"})
    assert changed_inputs(earlier, inputs(current)) == []
    (change,) = changed_inputs(earlier, inputs(current | {"debug_info": "split"}))
    assert (change.name, change.old, change.new) == ("debug_info", "keep", "split")
