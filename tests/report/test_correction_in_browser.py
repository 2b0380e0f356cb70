"""The proof and the changes at the top of the report of ``correct``."""

from dataclasses import replace


def test_the_proof_comes_first_and_names_stay_text(corrected_example, opened, markup):
    result = corrected_example.result
    changes = result.model_changes.assign(element=markup + result.model_changes.element)
    page = opened(replace(result, model_changes=changes))

    assert page.locator("h1").first.inner_text() == f"{changes.applied.sum()} changes made to the model"
    assert f"{result.proof.after.mean_v:.2f} V" in page.locator("#proof .figures").inner_text()
    page.wait_for_selector("#spread .scatterlayer .trace")
    assert page.locator("#spread .scatterlayer .trace").count() == 2
    assert page.locator("#proof .plain td:first-child").all_inner_texts() == changes.element.tolist()
    assert page.locator("a[href='#x'], b:text-is('x')").count() == 0
