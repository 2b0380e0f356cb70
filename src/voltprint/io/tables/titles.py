"""The titles, words, units and OBIS codes that utilities use. Titles are written as ``plain`` gives them."""

import re
import unicodedata
from functools import lru_cache

IGNORE = "ignore"
"""The name that ``--column`` gives to a column that is to be left out."""

_SERIAL = """serial serial_number serial_no serialno sn meter_serial meter_serial_number meter_serial_no msn
    device_serial seriennummer serienummer numero_de_serie numero_serie matricola"""
_METER = """meter_id meter_no meter_nr meter_number meter_name meter_ref meter_code smart_meter device device_id
    zahler zaehler zahlernummer zaehlernummer zahler_nr zahler_id geratenummer compteur numero_compteur id_compteur
    contador id_contador medidor contatore meternummer licznik numer_licznika matare maler mittari"""
_SERVICE_POINT = """service_point service_point_id usage_point supply_point metering_point metering_point_id
    connection_point premise premise_id nmi icp mpan mprn cups cpe pod pdl prm ean esiid zahlpunkt zaehlpunkt
    messlokation melo"""
_CUSTOMER = "id customer customer_id customer_ref customer_no consumer consumer_id account account_no site site_id"
_PHASE = "phases phase_id phase_code phasing recorded_phase fase fases faza fas vaihe aussenleiter"
_MV_FEEDER = """mv_feeder_id mv_feeder_name hv_feeder hv_feeder_id hv_feeder_name primary_feeder mv_circuit feeder_id
    circuit circuit_id feeder_code feeder_no feeder_number feeder_name circuit_name ms_abgang depart_hta linea_mt
    alimentador"""
_RATING = "rating rated rated_power rated_capacity capacity size nameplate sn power nennleistung puissance potencia"

COLUMNS: dict[str, tuple[str, ...]] = {
    "meter": (_SERIAL, _METER, _SERVICE_POINT, _CUSTOMER),
    "service_point": (_SERVICE_POINT,),
    "transformer": (
        """transformer_id transformer_name transformer_no transformer_number transformer_code distribution_transformer
        trafo trafo_id xfmr xfmr_id tx tx_id dt dt_id dtr transformator transformateur transformador trasformatore""",
    ),
    "substation": (
        """substation_id substation_name secondary_substation station ortsnetzstation trafostation netzstation poste
        subestacion subestacao centro_de_transformacion cabina""",
    ),
    "mv_feeder": tuple(_MV_FEEDER.split()),
    "kva": ("mva", *(f"{word}_kva kva_{word} {word}_mva mva_{word} {word}" for word in _RATING.split())),
    "phases": (f"phase {_PHASE}", "phase_count number_of_phases no_of_phases num_phases n_phases phasen"),
    "phase": (_PHASE,),
    "role": ("meter_role rolle rol ruolo",),
    "channel": ("channel_id meter_channel kanal canal canale voie kanaal",),
    "verified": ("field_verified checked field_checked gepruft geprueft verifie verificado verificato",),
    "bus": ("bus_id bus_name busbar",),
    "closed": ("is_closed switch_state switch_position",),
    "capacitor": ("capacitor_id capacitor_name capacitor_bank bank",),
    "kvar": ("rated_kvar rating_kvar q_kvar",),
    "multiplier": (
        """ct_ratio ct_multiplier current_multiplier meter_multiplier multiplying_factor mf wandlerfaktor
        multiplicateur multiplicador moltiplicatore""",
    ),
    "voltage_multiplier": ("vt_ratio pt_ratio vt_multiplier pt_multiplier",),
    "timestamp": (
        """time_stamp datetime date_time date_and_time ts interval_end end_time period_end read_time reading_time
        read_datetime reading_datetime reading_timestamp measured_at measurement_time local_time zeitstempel
        zeitpunkt datum_zeit datum_uhrzeit horodate horodatage date_heure fecha_hora fecha_y_hora data_ora data_hora
        tijdstip datum_tijd tidpunkt aikaleima timestamp_utc datetime_utc time_utc utc""",
        "interval_start start_time period_start",
    ),
    "date": ("read_date reading_date interval_date datum fecha data dato pvm", "day tag jour dia giorno"),
    "time": ("time_of_day clock zeit uhrzeit heure hora ora tijd tid czas godzina aika", "hour"),
    "type": (
        """reading_type measurement_type measurement measure quantity parameter variable metric register obis obis_code
        obis_kennzahl typ messgrosse grandeur tipo magnitud grandezza""",
    ),
    "value": ("reading reading_value measured_value val wert messwert valeur valor valore waarde wartosc varde",),
    "unit": ("units uom unit_of_measure einheit unite unidad unidade unita eenheid jednostka enhet",),
}
"""For each of our columns, its other titles, in ranks: a title is used only where no earlier rank has one."""

COORDINATES: dict[str, tuple[str, ...]] = {
    "latitude": (
        """lat latitude_deg lat_deg gps_lat gps_latitude breitengrad geo_breite latitud latitudine breedtegraad""",
    ),
    "longitude": (
        """lon lng long longitude_deg lon_deg gps_lon gps_lng gps_long gps_longitude langengrad laengengrad geo_lange
        longitud longitudine lengtegraad""",
    ),
    "x": ("x_m x_coord x_coordinate coord_x point_x utm_x easting rechtswert ostwert coordenada_x",),
    "y": ("y_m y_coord y_coordinate coord_y point_y utm_y northing hochwert nordwert coordenada_y",),
}
"""Likewise, for where a meter is. They are apart because, in readings, "Y" is a phase."""

WORDS: dict[str, dict[str, str]] = {
    "quantity": {
        "voltage": """voltage voltages volt volts u vrms urms vln spannung tension tensao tensione voltaje spanning
            napiecie spenning spaending jannite""",
        "current": "current amps amperes i irms strom courant intensite corriente intensidad corrente stroom prad",
        "p": """p power demand load energy consumption usage leistung wirkleistung energie wirkenergie verbrauch
            zahlerstand puissance consommation potencia energia consumo potenza vermogen verbruik moc effekt""",
        "q": "q reactive blindleistung blindenergie blindarbeit reactiva reativa reattiva blindvermogen bierna",
        "s": "apparent scheinleistung aparente apparente",
        "power_factor": "pf cosphi leistungsfaktor",
        "angle": "angle phi winkel phasenwinkel angulo angolo dephasage",
    },
    "flow": {
        "import": "import imported delivered forward bezug soutirage soutiree importada prelevata afname",
        "export": """export exported received reverse einspeisung injection injectee exportada immessa
            teruglevering""",
    },
    "statistic": {
        "mean": "mean avg average ave mittel mittelwert moyenne moy media medio promedio gemiddelde",
        "snapshot": "inst instant instantaneous snapshot momentan momentanwert instantanee instantanea istantanea",
        "extreme": "min max minimum maximum minimal maximal minima maxima massima peak lowest highest",
    },
    "form": {
        "register": "register cumulative cum index counter zahlerstand stand acumulada",
        "interval": "interval delta incremental",
    },
    "filler": {
        "": """phase ph fase faza line rms eff value reading measured active real activa ativa attiva total net sum
            ln n to neutral in de di la of""",
    },
}
"""The words of which a quantity's title is made."""

CONSUMPTION_WORDS = {"consumption", "usage", "verbrauch", "consommation", "consumo", "verbruik"}
"""Those words for active power that mean import."""
ENERGY_WORDS = {*CONSUMPTION_WORDS, "energy", "energie", "energia", "wirkenergie", "blindenergie", "blindarbeit"}
"""Those that mean an energy, unless the unit says otherwise."""

PHRASES = {
    "power_factor": "pf",
    "cos_phi": "pf",
    "cos_φ": "pf",
    "facteur_de_puissance": "pf",
    "factor_de_potencia": "pf",
    "fator_de_potencia": "pf",
    "fattore_di_potenza": "pf",
    "per_unit": "pu",
    "p_u": "pu",
}
"""Several words that stand for one."""

UNITS: dict[str, tuple[str, bool, float]] = {
    "V": ("voltage", False, 1),
    "kV": ("voltage", False, 1e3),
    "pu": ("voltage", False, 1),
    "A": ("current", False, 1),
    "kA": ("current", False, 1e3),
    "deg": ("angle", False, 1),
    "rad": ("angle", False, 57.29577951308232),
    **{
        prefix + base + hours: (quantity, bool(hours), scale)
        for base, quantity in (("W", "p"), ("var", "q"), ("VA", "s"))
        for prefix, scale in (("", 1e-3), ("k", 1), ("M", 1e3))
        for hours in ("", "h")
    },
}
"""Each unit's quantity, whether it is an energy, and its size in V, A, degrees, kW, kvar or kVA."""
UNIT_WORDS = {unit.lower(): unit for unit in UNITS} | {
    **{"volt": "V", "volts": "V", "amp": "A", "amps": "A", "watt": "W", "watts": "W"},
    **{"degree": "deg", "degrees": "deg", "radians": "rad"},
}

OBIS_QUANTITIES = {
    1: "p import",
    2: "p export",
    3: "q import",
    4: "q export",
    9: "s import",
    10: "s export",
    11: "current",
    12: "voltage",
    13: "pf",
    16: "p",
}
"""By an OBIS code's group C, to which L1, L2 and L3 add 20, 40 and 60."""
OBIS_PROCESSING = {
    **dict.fromkeys((4, 5, 24, 25, 27), "mean"),
    **dict.fromkeys((3, 6, 23, 26), "max"),
    7: "inst",
    8: "energy register",
    9: "energy interval",
    29: "energy interval",
}
"""By an OBIS code's group D."""

_CLOSED = """yes y true t 1 1_0 closed close on ja j oui si sim wahr vrai verdadero geschlossen ein ferme cerrado
    fechado chiuso gesloten"""
_OPEN = "no n false f 0 0_0 open opened off nein non nee nao falsch faux falso offen aus ouvert abierto aberto aperto"
SWITCH_STATES = dict.fromkeys(_CLOSED.split(), True) | dict.fromkeys(_OPEN.split(), False)
"""Whether each word says that a line is closed."""

PHASE_SETS = (("L1", "L2", "L3"), ("1", "2", "3"), ("A", "B", "C"), ("R", "S", "T"), ("R", "Y", "B"), ("R", "W", "B"))
"""The ways to write L1, L2 and L3."""


@lru_cache(maxsize=4096)
def plain(title: str) -> str:
    """The title's words in lower case, without accents or punctuation, joined by underscores."""
    letters = unicodedata.normalize("NFKD", title.casefold().replace("ø", "o").replace("æ", "ae").replace("ł", "l"))
    return "_".join(re.findall(r"[^\W_]+", "".join(c for c in letters if not unicodedata.combining(c))))


def rank(title: str, column: str) -> int | None:
    """How well a title names one of our columns, 0 being best; None if it does not."""
    return _ranks(column).get(plain(title).replace("_", ""))


@lru_cache
def _ranks(column: str) -> dict[str, int]:
    ranks = list(enumerate((column, *(COLUMNS | COORDINATES).get(column, ()))))
    return {title.replace("_", ""): number for number, titles in reversed(ranks) for title in titles.split()}
