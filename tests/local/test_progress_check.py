"""The progress check, on pages that a server really sends."""

from tests.support.servers import Site

FILLER = "".join(f'rest_client_seconds_bucket{{url="/{n:060}",le="1"}} 1\n' for n in range(50_000))


def page(depth):
    return (
        f'workqueue_depth{{name="q"}} {depth}\nworkqueue_work_duration_seconds_count{{name="q"}} 3'
    )


def test_a_5_mb_page_is_read_to_its_end(sidecar):
    assert len(FILLER) > 5_000_000
    with Site({"/metrics": (200, FILLER + page(0))}) as site:
        car = sidecar(
            f"checks: [{{progress: '{site.url}/metrics', within: 3s, onFailure: restart}}]"
        )
        car.passes()
        site.pages["/metrics"] = (200, FILLER + page(1))
        car.fails_with("the queue q has work pending", path="/livez")
        for answer, reason in (
            ((200, FILLER), "lacks the metric"),
            ((200, FILLER * 7), "is larger than the limit of 32 MiB"),
            ((403, ""), "grant what `truready rbac` prints"),
        ):
            site.pages["/metrics"] = answer
            car.fails_with(reason)
            assert car.get("/livez").passes()
