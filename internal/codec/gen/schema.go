package main

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

// schema is what the template needs to write one package.
type schema struct {
	Package, Subject string
	ID, Version      int
	// Framed is set when the header also holds the message's length and padding.
	Framed   bool
	Enums    []enum
	Messages []*block
	// Blocks lists every message and group entry.
	Blocks []*block

	types map[string]fieldType
}

type enum struct {
	Name   string
	Values []enumValue
}

type enumValue struct {
	Name, Label string
	Value       int
}

// block is a message, or the entry of a group.
type block struct {
	Name       string
	TemplateID int
	// Field names the parent's slice; it is empty for a message.
	Field string
	// Required is the length of the fields that every version has.
	Length, Required, Padding int
	Fields                    []field
	Groups                    []*block
	Data                      []field
	Framed                    bool
}

type field struct {
	fieldType
	Name                   string
	Offset, Padding, Since int
}

type fieldType struct {
	GoType, Null string
	Size         int
}

var primitives = map[string]fieldType{
	"int8":  {"int8", "sbe.NullInt8", 1},
	"uint8": {"uint8", "sbe.NullUint8", 1},
	"int32": {"int32", "sbe.NullInt32", 4},
	"int64": {"int64", "sbe.NullInt64", 8},
}

func newSchema(src source, x *xmlSchema) (*schema, error) {
	s := &schema{Package: src.pkg, Subject: src.subject, ID: x.ID, Version: x.Version, types: map[string]fieldType{}}
	for _, c := range x.Composites {
		if c.Name == "messageHeader" {
			s.Framed = len(c.Parts) > 4
		}
	}
	for _, t := range x.Types {
		base := primitives[t.Primitive]
		base.Null = cmp.Or(t.Null, base.Null)
		s.types[t.Name] = base
	}
	for _, e := range x.Enums {
		if e.Encoding != "int32" {
			return nil, fmt.Errorf("enum %s is encoded as %s, want int32", e.Name, e.Encoding)
		}
		s.addEnum(e)
	}
	for _, m := range x.Messages {
		b, err := s.addBlock(goName(m.Name), m)
		if err != nil {
			return nil, err
		}
		s.Messages = append(s.Messages, b)
	}
	return s, nil
}

func (s *schema) addEnum(x xmlEnum) {
	if x.Name == "BooleanType" {
		s.types[x.Name] = fieldType{"bool", "false", 4}
		return
	}
	s.types[x.Name] = fieldType{x.Name, x.Name + "Null", 4}
	e := enum{Name: x.Name}
	for _, v := range x.Values {
		e.Values = append(e.Values, enumValue{x.Name + goName(strings.ToLower(v.Name)), v.Name, v.Value})
	}
	s.Enums = append(s.Enums, e)
}

func (s *schema) addBlock(name string, x xmlBlock) (*block, error) {
	b := &block{Name: name, TemplateID: x.ID, Framed: s.Framed}
	s.Blocks = append(s.Blocks, b)
	end := 0
	for _, xf := range x.Fields {
		t := cmp.Or(s.types[xf.Type], primitives[xf.Type])
		if t.Size == 0 {
			return nil, fmt.Errorf("%s.%s has the unsupported type %s", name, xf.Name, xf.Type)
		}
		t.Null = cmp.Or(xf.absent, t.Null)
		offset := max(end, xf.Offset)
		f := field{fieldType: t, Name: goName(xf.Name), Offset: offset, Padding: offset - end, Since: xf.Since}
		b.Fields = append(b.Fields, f)
		if end = f.End(); f.Since == 0 {
			b.Required = end
		}
	}
	b.Length = max(end, x.BlockLength)
	b.Padding = b.Length - end
	for _, xg := range x.Groups {
		g, err := s.addBlock(name+strings.TrimSuffix(goName(xg.Name), "s"), xg)
		if err != nil {
			return nil, err
		}
		g.Field = goName(xg.Name)
		b.Groups = append(b.Groups, g)
	}
	for _, d := range x.Data {
		b.Data = append(b.Data, field{Name: goName(d.Name), Since: d.Since})
	}
	return b, nil
}

// End is the offset just past the field.
func (f field) End() int { return f.Offset + f.Size }

// Read is the expression that takes the field from body.
func (f field) Read() string {
	raw := fmt.Sprintf("binary.LittleEndian.Uint%d(body[%d:%d])", 8*f.Size, f.Offset, f.End())
	switch {
	case f.GoType == "bool":
		return raw + " == 1"
	case f.GoType == "uint8":
		return fmt.Sprintf("body[%d]", f.Offset)
	case f.Size == 1:
		return fmt.Sprintf("%s(body[%d])", f.GoType, f.Offset)
	default:
		return fmt.Sprintf("%s(%s)", f.GoType, raw)
	}
}

// Write is the expression that appends the field to dst.
func (f field) Write() string {
	switch {
	case f.GoType == "bool":
		return fmt.Sprintf("sbe.AppendBool(dst, m.%s)", f.Name)
	case f.Size == 1:
		return fmt.Sprintf("append(dst, byte(m.%s))", f.Name)
	default:
		return fmt.Sprintf("binary.LittleEndian.AppendUint%[1]d(dst, uint%[1]d(m.%s))", 8*f.Size, f.Name)
	}
}

var (
	word        = regexp.MustCompile(`[A-Z]?[a-z0-9]+`)
	initialisms = map[string]bool{"ID": true, "IO": true, "MTU": true, "OK": true, "PID": true, "URI": true}
)

// goName turns a camelCase or snake_case name into an exported Go name.
func goName(name string) string {
	var out strings.Builder
	for _, w := range word.FindAllString(name, -1) {
		if upper := strings.ToUpper(w); initialisms[upper] {
			out.WriteString(upper)
		} else {
			out.WriteString(upper[:1] + w[1:])
		}
	}
	return out.String()
}
