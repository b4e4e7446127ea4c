import datetime

from google.protobuf import timestamp_pb2 as _timestamp_pb2
from vicinal.v1 import table_pb2 as _table_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class TrainRequest(_message.Message):
    __slots__ = ("name", "table", "upload_id", "target", "algorithm", "params", "task", "features", "column_types", "id_column", "held_out_fraction", "folds", "skip_validation", "seed", "alias", "tags", "request_id", "actor", "keep", "select_features", "decision", "calibrate", "weight_column", "class_weights", "group_column", "time_column", "decimal", "date_order", "missing", "rows_skipped")
    class ParamsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _table_pb2.Value
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_table_pb2.Value, _Mapping]] = ...) -> None: ...
    class TagsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class RowsSkippedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    TABLE_FIELD_NUMBER: _ClassVar[int]
    UPLOAD_ID_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    ALGORITHM_FIELD_NUMBER: _ClassVar[int]
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    COLUMN_TYPES_FIELD_NUMBER: _ClassVar[int]
    ID_COLUMN_FIELD_NUMBER: _ClassVar[int]
    HELD_OUT_FRACTION_FIELD_NUMBER: _ClassVar[int]
    FOLDS_FIELD_NUMBER: _ClassVar[int]
    SKIP_VALIDATION_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    ALIAS_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    ACTOR_FIELD_NUMBER: _ClassVar[int]
    KEEP_FIELD_NUMBER: _ClassVar[int]
    SELECT_FEATURES_FIELD_NUMBER: _ClassVar[int]
    DECISION_FIELD_NUMBER: _ClassVar[int]
    CALIBRATE_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_COLUMN_FIELD_NUMBER: _ClassVar[int]
    CLASS_WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    GROUP_COLUMN_FIELD_NUMBER: _ClassVar[int]
    TIME_COLUMN_FIELD_NUMBER: _ClassVar[int]
    DECIMAL_FIELD_NUMBER: _ClassVar[int]
    DATE_ORDER_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    ROWS_SKIPPED_FIELD_NUMBER: _ClassVar[int]
    name: str
    table: _table_pb2.Table
    upload_id: str
    target: str
    algorithm: str
    params: _containers.MessageMap[str, _table_pb2.Value]
    task: str
    features: _containers.RepeatedScalarFieldContainer[str]
    column_types: _containers.RepeatedCompositeFieldContainer[Column]
    id_column: str
    held_out_fraction: float
    folds: int
    skip_validation: bool
    seed: int
    alias: str
    tags: _containers.ScalarMap[str, str]
    request_id: str
    actor: str
    keep: _containers.RepeatedScalarFieldContainer[str]
    select_features: bool
    decision: Decision
    calibrate: bool
    weight_column: str
    class_weights: ByClass
    group_column: str
    time_column: str
    decimal: str
    date_order: str
    missing: _containers.RepeatedScalarFieldContainer[str]
    rows_skipped: _containers.ScalarMap[str, int]
    def __init__(self, name: _Optional[str] = ..., table: _Optional[_Union[_table_pb2.Table, _Mapping]] = ..., upload_id: _Optional[str] = ..., target: _Optional[str] = ..., algorithm: _Optional[str] = ..., params: _Optional[_Mapping[str, _table_pb2.Value]] = ..., task: _Optional[str] = ..., features: _Optional[_Iterable[str]] = ..., column_types: _Optional[_Iterable[_Union[Column, _Mapping]]] = ..., id_column: _Optional[str] = ..., held_out_fraction: _Optional[float] = ..., folds: _Optional[int] = ..., skip_validation: _Optional[bool] = ..., seed: _Optional[int] = ..., alias: _Optional[str] = ..., tags: _Optional[_Mapping[str, str]] = ..., request_id: _Optional[str] = ..., actor: _Optional[str] = ..., keep: _Optional[_Iterable[str]] = ..., select_features: _Optional[bool] = ..., decision: _Optional[_Union[Decision, _Mapping]] = ..., calibrate: _Optional[bool] = ..., weight_column: _Optional[str] = ..., class_weights: _Optional[_Union[ByClass, _Mapping]] = ..., group_column: _Optional[str] = ..., time_column: _Optional[str] = ..., decimal: _Optional[str] = ..., date_order: _Optional[str] = ..., missing: _Optional[_Iterable[str]] = ..., rows_skipped: _Optional[_Mapping[str, int]] = ...) -> None: ...

class Decision(_message.Message):
    __slots__ = ("priors", "costs", "reject_cost")
    PRIORS_FIELD_NUMBER: _ClassVar[int]
    COSTS_FIELD_NUMBER: _ClassVar[int]
    REJECT_COST_FIELD_NUMBER: _ClassVar[int]
    priors: ByClass
    costs: Costs
    reject_cost: float
    def __init__(self, priors: _Optional[_Union[ByClass, _Mapping]] = ..., costs: _Optional[_Union[Costs, _Mapping]] = ..., reject_cost: _Optional[float] = ...) -> None: ...

class ByClass(_message.Message):
    __slots__ = ("rule", "values")
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    RULE_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    rule: str
    values: _containers.ScalarMap[str, float]
    def __init__(self, rule: _Optional[str] = ..., values: _Optional[_Mapping[str, float]] = ...) -> None: ...

class Costs(_message.Message):
    __slots__ = ("entries",)
    class Entry(_message.Message):
        __slots__ = ("truth", "decided", "cost")
        TRUTH_FIELD_NUMBER: _ClassVar[int]
        DECIDED_FIELD_NUMBER: _ClassVar[int]
        COST_FIELD_NUMBER: _ClassVar[int]
        truth: str
        decided: str
        cost: float
        def __init__(self, truth: _Optional[str] = ..., decided: _Optional[str] = ..., cost: _Optional[float] = ...) -> None: ...
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    entries: _containers.RepeatedCompositeFieldContainer[Costs.Entry]
    def __init__(self, entries: _Optional[_Iterable[_Union[Costs.Entry, _Mapping]]] = ...) -> None: ...

class AddRowsRequest(_message.Message):
    __slots__ = ("ref", "table", "upload_id", "target", "replace", "request_id", "actor", "rows_skipped")
    class RowsSkippedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    REF_FIELD_NUMBER: _ClassVar[int]
    TABLE_FIELD_NUMBER: _ClassVar[int]
    UPLOAD_ID_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    REPLACE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    ACTOR_FIELD_NUMBER: _ClassVar[int]
    ROWS_SKIPPED_FIELD_NUMBER: _ClassVar[int]
    ref: str
    table: _table_pb2.Table
    upload_id: str
    target: str
    replace: bool
    request_id: str
    actor: str
    rows_skipped: _containers.ScalarMap[str, int]
    def __init__(self, ref: _Optional[str] = ..., table: _Optional[_Union[_table_pb2.Table, _Mapping]] = ..., upload_id: _Optional[str] = ..., target: _Optional[str] = ..., replace: _Optional[bool] = ..., request_id: _Optional[str] = ..., actor: _Optional[str] = ..., rows_skipped: _Optional[_Mapping[str, int]] = ...) -> None: ...

class RemoveRowsRequest(_message.Message):
    __slots__ = ("ref", "ids", "request_id", "actor")
    REF_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    ACTOR_FIELD_NUMBER: _ClassVar[int]
    ref: str
    ids: _containers.RepeatedCompositeFieldContainer[_table_pb2.Value]
    request_id: str
    actor: str
    def __init__(self, ref: _Optional[str] = ..., ids: _Optional[_Iterable[_Union[_table_pb2.Value, _Mapping]]] = ..., request_id: _Optional[str] = ..., actor: _Optional[str] = ...) -> None: ...

class Column(_message.Message):
    __slots__ = ("name", "type", "categories", "format")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    CATEGORIES_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    name: str
    type: str
    categories: _containers.RepeatedScalarFieldContainer[str]
    format: Format
    def __init__(self, name: _Optional[str] = ..., type: _Optional[str] = ..., categories: _Optional[_Iterable[str]] = ..., format: _Optional[_Union[Format, _Mapping]] = ...) -> None: ...

class Format(_message.Message):
    __slots__ = ("decimal", "grouping", "unit", "date_pattern", "date_order", "missing", "missing_as", "case_sensitive", "first_index")
    DECIMAL_FIELD_NUMBER: _ClassVar[int]
    GROUPING_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    DATE_PATTERN_FIELD_NUMBER: _ClassVar[int]
    DATE_ORDER_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    MISSING_AS_FIELD_NUMBER: _ClassVar[int]
    CASE_SENSITIVE_FIELD_NUMBER: _ClassVar[int]
    FIRST_INDEX_FIELD_NUMBER: _ClassVar[int]
    decimal: str
    grouping: str
    unit: str
    date_pattern: str
    date_order: str
    missing: _containers.RepeatedScalarFieldContainer[str]
    missing_as: str
    case_sensitive: bool
    first_index: int
    def __init__(self, decimal: _Optional[str] = ..., grouping: _Optional[str] = ..., unit: _Optional[str] = ..., date_pattern: _Optional[str] = ..., date_order: _Optional[str] = ..., missing: _Optional[_Iterable[str]] = ..., missing_as: _Optional[str] = ..., case_sensitive: _Optional[bool] = ..., first_index: _Optional[int] = ...) -> None: ...

class UploadRequest(_message.Message):
    __slots__ = ("table", "file", "total_bytes")
    TABLE_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    TOTAL_BYTES_FIELD_NUMBER: _ClassVar[int]
    table: _table_pb2.Table
    file: bytes
    total_bytes: int
    def __init__(self, table: _Optional[_Union[_table_pb2.Table, _Mapping]] = ..., file: _Optional[bytes] = ..., total_bytes: _Optional[int] = ...) -> None: ...

class UploadResponse(_message.Message):
    __slots__ = ("upload_id",)
    UPLOAD_ID_FIELD_NUMBER: _ClassVar[int]
    upload_id: str
    def __init__(self, upload_id: _Optional[str] = ...) -> None: ...

class Model(_message.Message):
    __slots__ = ("name", "version", "algorithm", "task", "params", "schema", "target", "classes", "id_column", "metrics", "validation", "details", "warnings", "rows", "data_hash", "seed", "training_seconds", "vicinal_version", "created", "aliases", "tags", "keep_last", "revision", "keep", "metrics_version", "parent", "added_ids", "added_text_ids", "decision", "calibrated", "weight_column", "class_weights", "target_format", "rows_read", "rows_left_out", "baseline", "spec")
    class ParamsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _table_pb2.Value
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_table_pb2.Value, _Mapping]] = ...) -> None: ...
    class MetricsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class DetailsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _table_pb2.Value
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_table_pb2.Value, _Mapping]] = ...) -> None: ...
    class TagsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class RowsLeftOutEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class BaselineEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    ALGORITHM_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    SCHEMA_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    ID_COLUMN_FIELD_NUMBER: _ClassVar[int]
    METRICS_FIELD_NUMBER: _ClassVar[int]
    VALIDATION_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    DATA_HASH_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    TRAINING_SECONDS_FIELD_NUMBER: _ClassVar[int]
    VICINAL_VERSION_FIELD_NUMBER: _ClassVar[int]
    CREATED_FIELD_NUMBER: _ClassVar[int]
    ALIASES_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    KEEP_LAST_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    KEEP_FIELD_NUMBER: _ClassVar[int]
    METRICS_VERSION_FIELD_NUMBER: _ClassVar[int]
    PARENT_FIELD_NUMBER: _ClassVar[int]
    ADDED_IDS_FIELD_NUMBER: _ClassVar[int]
    ADDED_TEXT_IDS_FIELD_NUMBER: _ClassVar[int]
    DECISION_FIELD_NUMBER: _ClassVar[int]
    CALIBRATED_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_COLUMN_FIELD_NUMBER: _ClassVar[int]
    CLASS_WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    TARGET_FORMAT_FIELD_NUMBER: _ClassVar[int]
    ROWS_READ_FIELD_NUMBER: _ClassVar[int]
    ROWS_LEFT_OUT_FIELD_NUMBER: _ClassVar[int]
    BASELINE_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: int
    algorithm: str
    task: str
    params: _containers.MessageMap[str, _table_pb2.Value]
    schema: _containers.RepeatedCompositeFieldContainer[Column]
    target: str
    classes: _table_pb2.ValueList
    id_column: str
    metrics: _containers.ScalarMap[str, float]
    validation: str
    details: _containers.MessageMap[str, _table_pb2.Value]
    warnings: _containers.RepeatedCompositeFieldContainer[_table_pb2.Warning]
    rows: int
    data_hash: str
    seed: int
    training_seconds: float
    vicinal_version: str
    created: _timestamp_pb2.Timestamp
    aliases: _containers.RepeatedScalarFieldContainer[str]
    tags: _containers.ScalarMap[str, str]
    keep_last: int
    revision: int
    keep: _containers.RepeatedScalarFieldContainer[str]
    metrics_version: int
    parent: int
    added_ids: _containers.RepeatedScalarFieldContainer[int]
    added_text_ids: _containers.RepeatedScalarFieldContainer[str]
    decision: Decision
    calibrated: bool
    weight_column: str
    class_weights: ByClass
    target_format: Format
    rows_read: int
    rows_left_out: _containers.ScalarMap[str, int]
    baseline: _containers.ScalarMap[str, float]
    spec: TrainRequest
    def __init__(self, name: _Optional[str] = ..., version: _Optional[int] = ..., algorithm: _Optional[str] = ..., task: _Optional[str] = ..., params: _Optional[_Mapping[str, _table_pb2.Value]] = ..., schema: _Optional[_Iterable[_Union[Column, _Mapping]]] = ..., target: _Optional[str] = ..., classes: _Optional[_Union[_table_pb2.ValueList, _Mapping]] = ..., id_column: _Optional[str] = ..., metrics: _Optional[_Mapping[str, float]] = ..., validation: _Optional[str] = ..., details: _Optional[_Mapping[str, _table_pb2.Value]] = ..., warnings: _Optional[_Iterable[_Union[_table_pb2.Warning, _Mapping]]] = ..., rows: _Optional[int] = ..., data_hash: _Optional[str] = ..., seed: _Optional[int] = ..., training_seconds: _Optional[float] = ..., vicinal_version: _Optional[str] = ..., created: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., aliases: _Optional[_Iterable[str]] = ..., tags: _Optional[_Mapping[str, str]] = ..., keep_last: _Optional[int] = ..., revision: _Optional[int] = ..., keep: _Optional[_Iterable[str]] = ..., metrics_version: _Optional[int] = ..., parent: _Optional[int] = ..., added_ids: _Optional[_Iterable[int]] = ..., added_text_ids: _Optional[_Iterable[str]] = ..., decision: _Optional[_Union[Decision, _Mapping]] = ..., calibrated: _Optional[bool] = ..., weight_column: _Optional[str] = ..., class_weights: _Optional[_Union[ByClass, _Mapping]] = ..., target_format: _Optional[_Union[Format, _Mapping]] = ..., rows_read: _Optional[int] = ..., rows_left_out: _Optional[_Mapping[str, int]] = ..., baseline: _Optional[_Mapping[str, float]] = ..., spec: _Optional[_Union[TrainRequest, _Mapping]] = ...) -> None: ...

class PredictRequest(_message.Message):
    __slots__ = ("ref", "table", "probabilities", "min_revision", "first_row", "decision", "interval", "likelihoods")
    REF_FIELD_NUMBER: _ClassVar[int]
    TABLE_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    MIN_REVISION_FIELD_NUMBER: _ClassVar[int]
    FIRST_ROW_FIELD_NUMBER: _ClassVar[int]
    DECISION_FIELD_NUMBER: _ClassVar[int]
    INTERVAL_FIELD_NUMBER: _ClassVar[int]
    LIKELIHOODS_FIELD_NUMBER: _ClassVar[int]
    ref: str
    table: _table_pb2.Table
    probabilities: bool
    min_revision: int
    first_row: int
    decision: Decision
    interval: float
    likelihoods: bool
    def __init__(self, ref: _Optional[str] = ..., table: _Optional[_Union[_table_pb2.Table, _Mapping]] = ..., probabilities: _Optional[bool] = ..., min_revision: _Optional[int] = ..., first_row: _Optional[int] = ..., decision: _Optional[_Union[Decision, _Mapping]] = ..., interval: _Optional[float] = ..., likelihoods: _Optional[bool] = ...) -> None: ...

class PredictResponse(_message.Message):
    __slots__ = ("name", "version", "classes", "warnings", "predictions", "arrays", "arrow")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    ARRAYS_FIELD_NUMBER: _ClassVar[int]
    ARROW_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: int
    classes: _table_pb2.ValueList
    warnings: _containers.RepeatedCompositeFieldContainer[_table_pb2.Warning]
    predictions: _containers.RepeatedCompositeFieldContainer[Prediction]
    arrays: PredictionArrays
    arrow: bytes
    def __init__(self, name: _Optional[str] = ..., version: _Optional[int] = ..., classes: _Optional[_Union[_table_pb2.ValueList, _Mapping]] = ..., warnings: _Optional[_Iterable[_Union[_table_pb2.Warning, _Mapping]]] = ..., predictions: _Optional[_Iterable[_Union[Prediction, _Mapping]]] = ..., arrays: _Optional[_Union[PredictionArrays, _Mapping]] = ..., arrow: _Optional[bytes] = ...) -> None: ...

class Prediction(_message.Message):
    __slots__ = ("value", "probabilities", "id", "risk", "rejected", "lower", "upper", "log_likelihoods", "log_evidence")
    VALUE_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    RISK_FIELD_NUMBER: _ClassVar[int]
    REJECTED_FIELD_NUMBER: _ClassVar[int]
    LOWER_FIELD_NUMBER: _ClassVar[int]
    UPPER_FIELD_NUMBER: _ClassVar[int]
    LOG_LIKELIHOODS_FIELD_NUMBER: _ClassVar[int]
    LOG_EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    value: _table_pb2.Value
    probabilities: _containers.RepeatedScalarFieldContainer[float]
    id: _table_pb2.Value
    risk: float
    rejected: bool
    lower: float
    upper: float
    log_likelihoods: _containers.RepeatedScalarFieldContainer[float]
    log_evidence: float
    def __init__(self, value: _Optional[_Union[_table_pb2.Value, _Mapping]] = ..., probabilities: _Optional[_Iterable[float]] = ..., id: _Optional[_Union[_table_pb2.Value, _Mapping]] = ..., risk: _Optional[float] = ..., rejected: _Optional[bool] = ..., lower: _Optional[float] = ..., upper: _Optional[float] = ..., log_likelihoods: _Optional[_Iterable[float]] = ..., log_evidence: _Optional[float] = ...) -> None: ...

class PredictionArrays(_message.Message):
    __slots__ = ("values", "probabilities", "ids", "risk", "rejected", "lower", "upper", "log_likelihoods", "log_evidence")
    VALUES_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    RISK_FIELD_NUMBER: _ClassVar[int]
    REJECTED_FIELD_NUMBER: _ClassVar[int]
    LOWER_FIELD_NUMBER: _ClassVar[int]
    UPPER_FIELD_NUMBER: _ClassVar[int]
    LOG_LIKELIHOODS_FIELD_NUMBER: _ClassVar[int]
    LOG_EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    values: _table_pb2.Array
    probabilities: _table_pb2.Array
    ids: _table_pb2.Array
    risk: _table_pb2.Array
    rejected: _table_pb2.Array
    lower: _table_pb2.Array
    upper: _table_pb2.Array
    log_likelihoods: _table_pb2.Array
    log_evidence: _table_pb2.Array
    def __init__(self, values: _Optional[_Union[_table_pb2.Array, _Mapping]] = ..., probabilities: _Optional[_Union[_table_pb2.Array, _Mapping]] = ..., ids: _Optional[_Union[_table_pb2.Array, _Mapping]] = ..., risk: _Optional[_Union[_table_pb2.Array, _Mapping]] = ..., rejected: _Optional[_Union[_table_pb2.Array, _Mapping]] = ..., lower: _Optional[_Union[_table_pb2.Array, _Mapping]] = ..., upper: _Optional[_Union[_table_pb2.Array, _Mapping]] = ..., log_likelihoods: _Optional[_Union[_table_pb2.Array, _Mapping]] = ..., log_evidence: _Optional[_Union[_table_pb2.Array, _Mapping]] = ...) -> None: ...

class NeighborsRequest(_message.Message):
    __slots__ = ("ref", "table", "k", "min_revision", "first_row", "radius", "rows")
    REF_FIELD_NUMBER: _ClassVar[int]
    TABLE_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    MIN_REVISION_FIELD_NUMBER: _ClassVar[int]
    FIRST_ROW_FIELD_NUMBER: _ClassVar[int]
    RADIUS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    ref: str
    table: _table_pb2.Table
    k: int
    min_revision: int
    first_row: int
    radius: float
    rows: bool
    def __init__(self, ref: _Optional[str] = ..., table: _Optional[_Union[_table_pb2.Table, _Mapping]] = ..., k: _Optional[int] = ..., min_revision: _Optional[int] = ..., first_row: _Optional[int] = ..., radius: _Optional[float] = ..., rows: _Optional[bool] = ...) -> None: ...

class NeighborsResponse(_message.Message):
    __slots__ = ("name", "version", "classes", "warnings", "neighbors", "arrays", "arrow", "rows")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    NEIGHBORS_FIELD_NUMBER: _ClassVar[int]
    ARRAYS_FIELD_NUMBER: _ClassVar[int]
    ARROW_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: int
    classes: _table_pb2.ValueList
    warnings: _containers.RepeatedCompositeFieldContainer[_table_pb2.Warning]
    neighbors: _containers.RepeatedCompositeFieldContainer[NeighborList]
    arrays: NeighborArrays
    arrow: bytes
    rows: _table_pb2.Table
    def __init__(self, name: _Optional[str] = ..., version: _Optional[int] = ..., classes: _Optional[_Union[_table_pb2.ValueList, _Mapping]] = ..., warnings: _Optional[_Iterable[_Union[_table_pb2.Warning, _Mapping]]] = ..., neighbors: _Optional[_Iterable[_Union[NeighborList, _Mapping]]] = ..., arrays: _Optional[_Union[NeighborArrays, _Mapping]] = ..., arrow: _Optional[bytes] = ..., rows: _Optional[_Union[_table_pb2.Table, _Mapping]] = ...) -> None: ...

class NeighborList(_message.Message):
    __slots__ = ("ids", "distances", "targets", "truncated")
    IDS_FIELD_NUMBER: _ClassVar[int]
    DISTANCES_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    TRUNCATED_FIELD_NUMBER: _ClassVar[int]
    ids: _containers.RepeatedCompositeFieldContainer[_table_pb2.Value]
    distances: _containers.RepeatedScalarFieldContainer[float]
    targets: _containers.RepeatedCompositeFieldContainer[_table_pb2.Value]
    truncated: bool
    def __init__(self, ids: _Optional[_Iterable[_Union[_table_pb2.Value, _Mapping]]] = ..., distances: _Optional[_Iterable[float]] = ..., targets: _Optional[_Iterable[_Union[_table_pb2.Value, _Mapping]]] = ..., truncated: _Optional[bool] = ...) -> None: ...

class NeighborArrays(_message.Message):
    __slots__ = ("ids", "distances", "targets", "counts", "truncated")
    IDS_FIELD_NUMBER: _ClassVar[int]
    DISTANCES_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    TRUNCATED_FIELD_NUMBER: _ClassVar[int]
    ids: _table_pb2.Array
    distances: _table_pb2.Array
    targets: _table_pb2.Array
    counts: _table_pb2.Array
    truncated: _table_pb2.Array
    def __init__(self, ids: _Optional[_Union[_table_pb2.Array, _Mapping]] = ..., distances: _Optional[_Union[_table_pb2.Array, _Mapping]] = ..., targets: _Optional[_Union[_table_pb2.Array, _Mapping]] = ..., counts: _Optional[_Union[_table_pb2.Array, _Mapping]] = ..., truncated: _Optional[_Union[_table_pb2.Array, _Mapping]] = ...) -> None: ...

class ExplainRequest(_message.Message):
    __slots__ = ("ref", "table", "min_revision", "first_row")
    REF_FIELD_NUMBER: _ClassVar[int]
    TABLE_FIELD_NUMBER: _ClassVar[int]
    MIN_REVISION_FIELD_NUMBER: _ClassVar[int]
    FIRST_ROW_FIELD_NUMBER: _ClassVar[int]
    ref: str
    table: _table_pb2.Table
    min_revision: int
    first_row: int
    def __init__(self, ref: _Optional[str] = ..., table: _Optional[_Union[_table_pb2.Table, _Mapping]] = ..., min_revision: _Optional[int] = ..., first_row: _Optional[int] = ...) -> None: ...

class ExplainResponse(_message.Message):
    __slots__ = ("name", "version", "warnings", "method", "unit", "columns", "rows", "classes", "inputs")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: int
    warnings: _containers.RepeatedCompositeFieldContainer[_table_pb2.Warning]
    method: str
    unit: str
    columns: _containers.RepeatedScalarFieldContainer[str]
    rows: _containers.RepeatedCompositeFieldContainer[RowExplanation]
    classes: _table_pb2.ValueList
    inputs: _table_pb2.Table
    def __init__(self, name: _Optional[str] = ..., version: _Optional[int] = ..., warnings: _Optional[_Iterable[_Union[_table_pb2.Warning, _Mapping]]] = ..., method: _Optional[str] = ..., unit: _Optional[str] = ..., columns: _Optional[_Iterable[str]] = ..., rows: _Optional[_Iterable[_Union[RowExplanation, _Mapping]]] = ..., classes: _Optional[_Union[_table_pb2.ValueList, _Mapping]] = ..., inputs: _Optional[_Union[_table_pb2.Table, _Mapping]] = ...) -> None: ...

class RowExplanation(_message.Message):
    __slots__ = ("prediction", "label", "against", "score", "base", "contributions", "grounds")
    class GroundsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _table_pb2.Value
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_table_pb2.Value, _Mapping]] = ...) -> None: ...
    PREDICTION_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    AGAINST_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    BASE_FIELD_NUMBER: _ClassVar[int]
    CONTRIBUTIONS_FIELD_NUMBER: _ClassVar[int]
    GROUNDS_FIELD_NUMBER: _ClassVar[int]
    prediction: _table_pb2.Value
    label: _table_pb2.Value
    against: _table_pb2.Value
    score: float
    base: float
    contributions: _containers.RepeatedScalarFieldContainer[float]
    grounds: _containers.MessageMap[str, _table_pb2.Value]
    def __init__(self, prediction: _Optional[_Union[_table_pb2.Value, _Mapping]] = ..., label: _Optional[_Union[_table_pb2.Value, _Mapping]] = ..., against: _Optional[_Union[_table_pb2.Value, _Mapping]] = ..., score: _Optional[float] = ..., base: _Optional[float] = ..., contributions: _Optional[_Iterable[float]] = ..., grounds: _Optional[_Mapping[str, _table_pb2.Value]] = ...) -> None: ...

class EvaluateRequest(_message.Message):
    __slots__ = ("ref", "table", "target", "against", "decision")
    REF_FIELD_NUMBER: _ClassVar[int]
    TABLE_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    AGAINST_FIELD_NUMBER: _ClassVar[int]
    DECISION_FIELD_NUMBER: _ClassVar[int]
    ref: str
    table: _table_pb2.Table
    target: str
    against: str
    decision: Decision
    def __init__(self, ref: _Optional[str] = ..., table: _Optional[_Union[_table_pb2.Table, _Mapping]] = ..., target: _Optional[str] = ..., against: _Optional[str] = ..., decision: _Optional[_Union[Decision, _Mapping]] = ...) -> None: ...

class Evaluation(_message.Message):
    __slots__ = ("name", "version", "warnings", "rows", "seen", "figures", "classes", "support", "precision", "recall", "f1", "confusion", "calibration", "predicted", "residuals", "profiles", "comparison")
    class Figure(_message.Message):
        __slots__ = ("name", "value", "low", "high", "baseline")
        NAME_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        LOW_FIELD_NUMBER: _ClassVar[int]
        HIGH_FIELD_NUMBER: _ClassVar[int]
        BASELINE_FIELD_NUMBER: _ClassVar[int]
        name: str
        value: float
        low: float
        high: float
        baseline: float
        def __init__(self, name: _Optional[str] = ..., value: _Optional[float] = ..., low: _Optional[float] = ..., high: _Optional[float] = ..., baseline: _Optional[float] = ...) -> None: ...
    class CalibrationBin(_message.Message):
        __slots__ = ("claimed", "observed", "rows")
        CLAIMED_FIELD_NUMBER: _ClassVar[int]
        OBSERVED_FIELD_NUMBER: _ClassVar[int]
        ROWS_FIELD_NUMBER: _ClassVar[int]
        claimed: float
        observed: float
        rows: int
        def __init__(self, claimed: _Optional[float] = ..., observed: _Optional[float] = ..., rows: _Optional[int] = ...) -> None: ...
    class Profile(_message.Message):
        __slots__ = ("name", "low", "usual", "high", "strength")
        NAME_FIELD_NUMBER: _ClassVar[int]
        LOW_FIELD_NUMBER: _ClassVar[int]
        USUAL_FIELD_NUMBER: _ClassVar[int]
        HIGH_FIELD_NUMBER: _ClassVar[int]
        STRENGTH_FIELD_NUMBER: _ClassVar[int]
        name: str
        low: _table_pb2.Value
        usual: _table_pb2.Value
        high: _table_pb2.Value
        strength: float
        def __init__(self, name: _Optional[str] = ..., low: _Optional[_Union[_table_pb2.Value, _Mapping]] = ..., usual: _Optional[_Union[_table_pb2.Value, _Mapping]] = ..., high: _Optional[_Union[_table_pb2.Value, _Mapping]] = ..., strength: _Optional[float] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    SEEN_FIELD_NUMBER: _ClassVar[int]
    FIGURES_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    SUPPORT_FIELD_NUMBER: _ClassVar[int]
    PRECISION_FIELD_NUMBER: _ClassVar[int]
    RECALL_FIELD_NUMBER: _ClassVar[int]
    F1_FIELD_NUMBER: _ClassVar[int]
    CONFUSION_FIELD_NUMBER: _ClassVar[int]
    CALIBRATION_FIELD_NUMBER: _ClassVar[int]
    PREDICTED_FIELD_NUMBER: _ClassVar[int]
    RESIDUALS_FIELD_NUMBER: _ClassVar[int]
    PROFILES_FIELD_NUMBER: _ClassVar[int]
    COMPARISON_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: int
    warnings: _containers.RepeatedCompositeFieldContainer[_table_pb2.Warning]
    rows: int
    seen: float
    figures: _containers.RepeatedCompositeFieldContainer[Evaluation.Figure]
    classes: _table_pb2.ValueList
    support: _containers.RepeatedScalarFieldContainer[int]
    precision: _containers.RepeatedScalarFieldContainer[float]
    recall: _containers.RepeatedScalarFieldContainer[float]
    f1: _containers.RepeatedScalarFieldContainer[float]
    confusion: _containers.RepeatedScalarFieldContainer[int]
    calibration: _containers.RepeatedCompositeFieldContainer[Evaluation.CalibrationBin]
    predicted: _containers.RepeatedScalarFieldContainer[float]
    residuals: _containers.RepeatedScalarFieldContainer[float]
    profiles: _containers.RepeatedCompositeFieldContainer[Evaluation.Profile]
    comparison: Comparison
    def __init__(self, name: _Optional[str] = ..., version: _Optional[int] = ..., warnings: _Optional[_Iterable[_Union[_table_pb2.Warning, _Mapping]]] = ..., rows: _Optional[int] = ..., seen: _Optional[float] = ..., figures: _Optional[_Iterable[_Union[Evaluation.Figure, _Mapping]]] = ..., classes: _Optional[_Union[_table_pb2.ValueList, _Mapping]] = ..., support: _Optional[_Iterable[int]] = ..., precision: _Optional[_Iterable[float]] = ..., recall: _Optional[_Iterable[float]] = ..., f1: _Optional[_Iterable[float]] = ..., confusion: _Optional[_Iterable[int]] = ..., calibration: _Optional[_Iterable[_Union[Evaluation.CalibrationBin, _Mapping]]] = ..., predicted: _Optional[_Iterable[float]] = ..., residuals: _Optional[_Iterable[float]] = ..., profiles: _Optional[_Iterable[_Union[Evaluation.Profile, _Mapping]]] = ..., comparison: _Optional[_Union[Comparison, _Mapping]] = ...) -> None: ...

class Comparison(_message.Message):
    __slots__ = ("other", "loss", "difference", "low", "high", "p_value", "test", "better")
    OTHER_FIELD_NUMBER: _ClassVar[int]
    LOSS_FIELD_NUMBER: _ClassVar[int]
    DIFFERENCE_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    P_VALUE_FIELD_NUMBER: _ClassVar[int]
    TEST_FIELD_NUMBER: _ClassVar[int]
    BETTER_FIELD_NUMBER: _ClassVar[int]
    other: Evaluation
    loss: str
    difference: float
    low: float
    high: float
    p_value: float
    test: str
    better: str
    def __init__(self, other: _Optional[_Union[Evaluation, _Mapping]] = ..., loss: _Optional[str] = ..., difference: _Optional[float] = ..., low: _Optional[float] = ..., high: _Optional[float] = ..., p_value: _Optional[float] = ..., test: _Optional[str] = ..., better: _Optional[str] = ...) -> None: ...

class GetModelRequest(_message.Message):
    __slots__ = ("ref",)
    REF_FIELD_NUMBER: _ClassVar[int]
    ref: str
    def __init__(self, ref: _Optional[str] = ...) -> None: ...

class ListModelsRequest(_message.Message):
    __slots__ = ("name", "algorithm", "task", "tags", "page_size", "page_token")
    class TagsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    ALGORITHM_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    name: str
    algorithm: str
    task: str
    tags: _containers.ScalarMap[str, str]
    page_size: int
    page_token: str
    def __init__(self, name: _Optional[str] = ..., algorithm: _Optional[str] = ..., task: _Optional[str] = ..., tags: _Optional[_Mapping[str, str]] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListModelsResponse(_message.Message):
    __slots__ = ("models", "next_page_token")
    MODELS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    models: _containers.RepeatedCompositeFieldContainer[Model]
    next_page_token: str
    def __init__(self, models: _Optional[_Iterable[_Union[Model, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class DeleteModelRequest(_message.Message):
    __slots__ = ("ref", "all", "force", "request_id", "actor")
    REF_FIELD_NUMBER: _ClassVar[int]
    ALL_FIELD_NUMBER: _ClassVar[int]
    FORCE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    ACTOR_FIELD_NUMBER: _ClassVar[int]
    ref: str
    all: bool
    force: bool
    request_id: str
    actor: str
    def __init__(self, ref: _Optional[str] = ..., all: _Optional[bool] = ..., force: _Optional[bool] = ..., request_id: _Optional[str] = ..., actor: _Optional[str] = ...) -> None: ...

class Deleted(_message.Message):
    __slots__ = ("versions", "revision")
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    versions: _containers.RepeatedScalarFieldContainer[int]
    revision: int
    def __init__(self, versions: _Optional[_Iterable[int]] = ..., revision: _Optional[int] = ...) -> None: ...

class SetTagsRequest(_message.Message):
    __slots__ = ("ref", "tags", "remove", "request_id")
    class TagsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    REF_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    REMOVE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    ref: str
    tags: _containers.ScalarMap[str, str]
    remove: _containers.RepeatedScalarFieldContainer[str]
    request_id: str
    def __init__(self, ref: _Optional[str] = ..., tags: _Optional[_Mapping[str, str]] = ..., remove: _Optional[_Iterable[str]] = ..., request_id: _Optional[str] = ...) -> None: ...

class SetRetentionRequest(_message.Message):
    __slots__ = ("name", "keep_last", "request_id")
    NAME_FIELD_NUMBER: _ClassVar[int]
    KEEP_LAST_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    name: str
    keep_last: int
    request_id: str
    def __init__(self, name: _Optional[str] = ..., keep_last: _Optional[int] = ..., request_id: _Optional[str] = ...) -> None: ...

class FilePart(_message.Message):
    __slots__ = ("data",)
    DATA_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    def __init__(self, data: _Optional[bytes] = ...) -> None: ...

class ImportModelRequest(_message.Message):
    __slots__ = ("upload_id", "name", "request_id")
    UPLOAD_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    upload_id: str
    name: str
    request_id: str
    def __init__(self, upload_id: _Optional[str] = ..., name: _Optional[str] = ..., request_id: _Optional[str] = ...) -> None: ...

class ListAlgorithmsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListAlgorithmsResponse(_message.Message):
    __slots__ = ("algorithms",)
    ALGORITHMS_FIELD_NUMBER: _ClassVar[int]
    algorithms: _containers.RepeatedCompositeFieldContainer[Algorithm]
    def __init__(self, algorithms: _Optional[_Iterable[_Union[Algorithm, _Mapping]]] = ...) -> None: ...

class Algorithm(_message.Message):
    __slots__ = ("name", "summary", "tasks", "capabilities", "params", "unavailable")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    UNAVAILABLE_FIELD_NUMBER: _ClassVar[int]
    name: str
    summary: str
    tasks: _containers.RepeatedScalarFieldContainer[str]
    capabilities: _containers.RepeatedScalarFieldContainer[str]
    params: _containers.RepeatedCompositeFieldContainer[Parameter]
    unavailable: str
    def __init__(self, name: _Optional[str] = ..., summary: _Optional[str] = ..., tasks: _Optional[_Iterable[str]] = ..., capabilities: _Optional[_Iterable[str]] = ..., params: _Optional[_Iterable[_Union[Parameter, _Mapping]]] = ..., unavailable: _Optional[str] = ...) -> None: ...

class Parameter(_message.Message):
    __slots__ = ("name", "accepts", "default_value", "description")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ACCEPTS_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_VALUE_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    name: str
    accepts: str
    default_value: _table_pb2.Value
    description: str
    def __init__(self, name: _Optional[str] = ..., accepts: _Optional[str] = ..., default_value: _Optional[_Union[_table_pb2.Value, _Mapping]] = ..., description: _Optional[str] = ...) -> None: ...

class SetAliasRequest(_message.Message):
    __slots__ = ("ref", "alias", "expected", "force", "request_id", "actor")
    REF_FIELD_NUMBER: _ClassVar[int]
    ALIAS_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_FIELD_NUMBER: _ClassVar[int]
    FORCE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    ACTOR_FIELD_NUMBER: _ClassVar[int]
    ref: str
    alias: str
    expected: int
    force: bool
    request_id: str
    actor: str
    def __init__(self, ref: _Optional[str] = ..., alias: _Optional[str] = ..., expected: _Optional[int] = ..., force: _Optional[bool] = ..., request_id: _Optional[str] = ..., actor: _Optional[str] = ...) -> None: ...

class AliasRequest(_message.Message):
    __slots__ = ("name", "alias", "expected", "request_id", "actor")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ALIAS_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    ACTOR_FIELD_NUMBER: _ClassVar[int]
    name: str
    alias: str
    expected: int
    request_id: str
    actor: str
    def __init__(self, name: _Optional[str] = ..., alias: _Optional[str] = ..., expected: _Optional[int] = ..., request_id: _Optional[str] = ..., actor: _Optional[str] = ...) -> None: ...

class AliasMove(_message.Message):
    __slots__ = ("name", "alias", "action", "version", "previous", "actor", "time", "revision")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ALIAS_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_FIELD_NUMBER: _ClassVar[int]
    ACTOR_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    name: str
    alias: str
    action: str
    version: int
    previous: int
    actor: str
    time: _timestamp_pb2.Timestamp
    revision: int
    def __init__(self, name: _Optional[str] = ..., alias: _Optional[str] = ..., action: _Optional[str] = ..., version: _Optional[int] = ..., previous: _Optional[int] = ..., actor: _Optional[str] = ..., time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., revision: _Optional[int] = ...) -> None: ...

class HistoryRequest(_message.Message):
    __slots__ = ("name", "alias", "page_token")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ALIAS_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    name: str
    alias: str
    page_token: str
    def __init__(self, name: _Optional[str] = ..., alias: _Optional[str] = ..., page_token: _Optional[str] = ...) -> None: ...

class HistoryResponse(_message.Message):
    __slots__ = ("moves", "next_page_token")
    MOVES_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    moves: _containers.RepeatedCompositeFieldContainer[AliasMove]
    next_page_token: str
    def __init__(self, moves: _Optional[_Iterable[_Union[AliasMove, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class JobRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class Job(_message.Message):
    __slots__ = ("id", "name", "state", "progress", "attempts", "created", "ended", "version", "model", "error")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    CREATED_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    state: str
    progress: float
    attempts: int
    created: _timestamp_pb2.Timestamp
    ended: _timestamp_pb2.Timestamp
    version: int
    model: Model
    error: JobError
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., state: _Optional[str] = ..., progress: _Optional[float] = ..., attempts: _Optional[int] = ..., created: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., ended: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., version: _Optional[int] = ..., model: _Optional[_Union[Model, _Mapping]] = ..., error: _Optional[_Union[JobError, _Mapping]] = ...) -> None: ...

class JobError(_message.Message):
    __slots__ = ("code", "message", "column", "row")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    ROW_FIELD_NUMBER: _ClassVar[int]
    code: str
    message: str
    column: str
    row: int
    def __init__(self, code: _Optional[str] = ..., message: _Optional[str] = ..., column: _Optional[str] = ..., row: _Optional[int] = ...) -> None: ...

class ListJobsRequest(_message.Message):
    __slots__ = ("name", "state", "page_token")
    NAME_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    name: str
    state: str
    page_token: str
    def __init__(self, name: _Optional[str] = ..., state: _Optional[str] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListJobsResponse(_message.Message):
    __slots__ = ("jobs", "next_page_token")
    JOBS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedCompositeFieldContainer[Job]
    next_page_token: str
    def __init__(self, jobs: _Optional[_Iterable[_Union[Job, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class CreateKeyRequest(_message.Message):
    __slots__ = ("label", "permissions", "models", "token")
    LABEL_FIELD_NUMBER: _ClassVar[int]
    PERMISSIONS_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    label: str
    permissions: _containers.RepeatedScalarFieldContainer[str]
    models: _containers.RepeatedScalarFieldContainer[str]
    token: str
    def __init__(self, label: _Optional[str] = ..., permissions: _Optional[_Iterable[str]] = ..., models: _Optional[_Iterable[str]] = ..., token: _Optional[str] = ...) -> None: ...

class Key(_message.Message):
    __slots__ = ("id", "label", "permissions", "models", "created", "revoked", "token")
    ID_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    PERMISSIONS_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    CREATED_FIELD_NUMBER: _ClassVar[int]
    REVOKED_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    id: str
    label: str
    permissions: _containers.RepeatedScalarFieldContainer[str]
    models: _containers.RepeatedScalarFieldContainer[str]
    created: _timestamp_pb2.Timestamp
    revoked: _timestamp_pb2.Timestamp
    token: str
    def __init__(self, id: _Optional[str] = ..., label: _Optional[str] = ..., permissions: _Optional[_Iterable[str]] = ..., models: _Optional[_Iterable[str]] = ..., created: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., revoked: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., token: _Optional[str] = ...) -> None: ...

class ListKeysRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListKeysResponse(_message.Message):
    __slots__ = ("keys",)
    KEYS_FIELD_NUMBER: _ClassVar[int]
    keys: _containers.RepeatedCompositeFieldContainer[Key]
    def __init__(self, keys: _Optional[_Iterable[_Union[Key, _Mapping]]] = ...) -> None: ...

class RevokeKeyRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...
