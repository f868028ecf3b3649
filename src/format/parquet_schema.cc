// Iceberg's types as Parquet's, and back. Reading is lenient, as other engines' files come in many
// forms: older lists, other units of time, decimals on any physical type.
#include "format/parquet_adapter.hh"

#include <cmath>

using parquet::LogicalType;
using parquet::Repetition;
using parquet::Type;
using parquet::schema::GroupNode;
using parquet::schema::Node;
using parquet::schema::NodePtr;
using parquet::schema::PrimitiveNode;

namespace
{

constexpr int uuid_bytes = 16;
constexpr int int_decimal_digits = 9;

struct primitive {
    Type::type physical;
    std::shared_ptr<const LogicalType> logical = LogicalType::None();
    int length = -1;
};

primitive decimal_of(const field *field)
{
    auto logical = LogicalType::Decimal(field->precision, field->scale);
    if (field->precision <= NARROW_DECIMAL_DIGITS)
        return {field->precision <= int_decimal_digits ? Type::INT32 : Type::INT64, logical};
    double bits = field->precision * std::log2(10) + 1;
    return {Type::FIXED_LEN_BYTE_ARRAY, logical, static_cast<int>(std::ceil(bits / 8))};
}

primitive primitive_of(const field *field)
{
    constexpr auto micros = LogicalType::TimeUnit::MICROS;
    switch (field->type) {
    case TYPE_BOOLEAN:
        return {Type::BOOLEAN};
    case TYPE_INT:
        return {Type::INT32};
    case TYPE_LONG:
        return {Type::INT64};
    case TYPE_FLOAT:
        return {Type::FLOAT};
    case TYPE_DOUBLE:
        return {Type::DOUBLE};
    case TYPE_DECIMAL:
        return decimal_of(field);
    case TYPE_DATE:
        return {Type::INT32, LogicalType::Date()};
    case TYPE_TIME:
        return {Type::INT64, LogicalType::Time(false, micros)};
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return {Type::INT64, LogicalType::Timestamp(field->type == TYPE_TIMESTAMPTZ, micros)};
    case TYPE_STRING:
        return {Type::BYTE_ARRAY, LogicalType::String()};
    case TYPE_UUID:
        return {Type::FIXED_LEN_BYTE_ARRAY, LogicalType::UUID(), uuid_bytes};
    case TYPE_FIXED:
        return {Type::FIXED_LEN_BYTE_ARRAY, LogicalType::None(), field->precision};
    default:
        return {Type::BYTE_ARRAY};
    }
}

const GroupNode &as_group(const Node &node)
{
    return static_cast<const GroupNode &>(node);
}

field *add_child(field *parent, const Node &node, const std::string &name, field_type type)
{
    int depth = 1;
    for (const field *above = parent->parent; above != nullptr; above = above->parent)
        if (++depth > SCHEMA_DEPTH_MAX)
            throw parquet::ParquetException("the schema is nested too deeply");
    field *child =
        schema_add(parent, parent->children.count, MAX(node.field_id(), 0), name.c_str(), type);
    child->required = !node.is_optional();
    return child;
}

void add_field(field *parent, const Node &node, const std::string &name);

// Adds one value of `node`, whether or not it repeats.
void add_value(field *parent, const Node &node, const std::string &name)
{
    if (node.is_primitive()) {
        field leaf = value_form(node).leaf;
        field *added = add_child(parent, node, name, leaf.type);
        added->precision = leaf.precision;
        added->scale = leaf.scale;
        return;
    }
    const GroupNode &group = as_group(node);
    const Node *entry =
        group.field_count() == 1 && group.field(0)->is_repeated() ? group.field(0).get() : nullptr;
    int parts = entry && entry->is_group() ? as_group(*entry).field_count() : 0;
    bool is_map = node.logical_type()->is_map() ||
                  node.converted_type() == parquet::ConvertedType::MAP_KEY_VALUE;
    if (is_map && parts == 2 && as_group(*entry).field(0)->is_required()) {
        field *map = add_child(parent, node, name, TYPE_MAP);
        add_field(map, *as_group(*entry).field(0), "key");
        add_field(map, *as_group(*entry).field(1), "value");
    } else if (entry != nullptr && node.logical_type()->is_list()) {
        field *list = add_child(parent, node, name, TYPE_LIST);
        if (parts == 1 && entry->name() != "array" && entry->name() != node.name() + "_tuple" &&
            !as_group(*entry).field(0)->is_repeated())
            add_field(list, *as_group(*entry).field(0), "element");
        else
            add_value(list, *entry, "element");
    } else {
        parquet_add_fields(group, add_child(parent, node, name, TYPE_STRUCT));
    }
}

void add_field(field *parent, const Node &node, const std::string &name)
{
    if (!node.is_repeated())
        return add_value(parent, node, name);
    field *list = add_child(parent, node, name, TYPE_LIST);
    add_value(list, node, "element");
    list->children.items[0]->id = 0;
}

} // namespace

NodePtr parquet_node_of(const field *field)
{
    Repetition::type repetition = field->required ? Repetition::REQUIRED : Repetition::OPTIONAL;
    parquet::schema::NodeVector children;
    vec_each(child, &field->children)
        children.push_back(parquet_node_of(*child));
    if (field->parent == nullptr)
        return GroupNode::Make("table", repetition, children);
    if (field->type == TYPE_STRUCT)
        return GroupNode::Make(field->name, repetition, children, nullptr, field->id);
    if (type_is_nested(field->type)) {
        bool is_list = field->type == TYPE_LIST;
        return GroupNode::Make(
            field->name, repetition,
            {GroupNode::Make(is_list ? "list" : "key_value", Repetition::REPEATED, children)},
            is_list ? LogicalType::List() : LogicalType::Map(), field->id);
    }
    primitive type = primitive_of(field);
    return PrimitiveNode::Make(field->name, repetition, type.logical, type.physical, type.length,
                               field->id);
}

void parquet_add_fields(const GroupNode &group, field *parent)
{
    for (int i = 0; i < group.field_count(); i++)
        add_field(parent, *group.field(i), group.field(i)->name());
}

value_form::value_form(const Node &node)
{
    static const field_type plain[] = {TYPE_BOOLEAN, TYPE_INT,    TYPE_LONG,   TYPE_TIMESTAMPTZ,
                                       TYPE_FLOAT,   TYPE_DOUBLE, TYPE_BINARY, TYPE_FIXED};
    const auto &physical = static_cast<const PrimitiveNode &>(node);
    const LogicalType &logical = *node.logical_type();
    if (physical.physical_type() >= Type::UNDEFINED)
        throw parquet::ParquetException("a column has an unknown type");
    leaf.type = plain[physical.physical_type()];
    length = physical.type_length();
    auto unit = LogicalType::TimeUnit::MICROS;
    if (logical.is_decimal()) {
        const auto &decimal = static_cast<const parquet::DecimalLogicalType &>(logical);
        leaf.type = TYPE_DECIMAL;
        leaf.precision = decimal.precision();
        leaf.scale = decimal.scale();
    } else if (logical.is_timestamp()) {
        const auto &timestamp = static_cast<const parquet::TimestampLogicalType &>(logical);
        leaf.type = timestamp.is_adjusted_to_utc() ? TYPE_TIMESTAMPTZ : TYPE_TIMESTAMP;
        unit = timestamp.time_unit();
    } else if (logical.is_time()) {
        leaf.type = TYPE_TIME;
        unit = static_cast<const parquet::TimeLogicalType &>(logical).time_unit();
    } else if (logical.is_int()) {
        const auto &integer = static_cast<const parquet::IntLogicalType &>(logical);
        is_unsigned = !integer.is_signed() && integer.bit_width() >= 32;
        leaf.type = is_unsigned ? TYPE_LONG : leaf.type;
    } else if (logical.is_date()) {
        leaf.type = TYPE_DATE;
    } else if (logical.is_UUID()) {
        leaf.type = TYPE_UUID;
    } else if (logical.is_string() || logical.is_enum() || logical.is_JSON()) {
        leaf.type = TYPE_STRING;
    } else if (leaf.type == TYPE_FIXED) {
        leaf.precision = length;
    }
    multiplier = unit == LogicalType::TimeUnit::MILLIS ? 1000 : 1;
    divisor = unit == LogicalType::TimeUnit::NANOS ? 1000 : 1;
}
