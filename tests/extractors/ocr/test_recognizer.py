from camu_lib.extractors.ocr.recognizer import convert_to_logical_order


def test_right_to_left_line_is_converted_to_logical_order():
    assert convert_to_logical_order("2027 " + "عام جديد"[::-1]) == "عام جديد 2027"
