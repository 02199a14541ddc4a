package main

import (
	"encoding/xml"
	"fmt"
	"io/fs"
	"slices"
)

type xmlSchema struct {
	ID         int            `xml:"id,attr"`
	Version    int            `xml:"version,attr"`
	Types      []xmlType      `xml:"types>type"`
	Composites []xmlComposite `xml:"types>composite"`
	Enums      []xmlEnum      `xml:"types>enum"`
	Messages   []xmlBlock     `xml:"message"`
}

type xmlType struct {
	Name      string `xml:"name,attr"`
	Primitive string `xml:"primitiveType,attr"`
	Null      string `xml:"nullValue,attr"`
}

type xmlComposite struct {
	Name  string    `xml:"name,attr"`
	Parts []xmlType `xml:"type"`
}

type xmlEnum struct {
	Name     string `xml:"name,attr"`
	Encoding string `xml:"encodingType,attr"`
	Values   []struct {
		Name  string `xml:"name,attr"`
		Value int    `xml:",chardata"`
	} `xml:"validValue"`
}

// xmlBlock is a message or a group.
type xmlBlock struct {
	Name        string     `xml:"name,attr"`
	ID          int        `xml:"id,attr"`
	BlockLength int        `xml:"blockLength,attr"`
	Fields      []xmlField `xml:"field"`
	Groups      []xmlBlock `xml:"group"`
	Data        []xmlField `xml:"data"`
}

type xmlField struct {
	Name   string `xml:"name,attr"`
	Type   string `xml:"type,attr"`
	Offset int    `xml:"offset,attr"`
	Since  int    `xml:"sinceVersion,attr"`
	// absent replaces the type's null value.
	absent string
}

func loadSchema(jar fs.FS, src source) (*schema, error) {
	text, err := fs.ReadFile(jar, src.entry)
	if err != nil {
		return nil, err
	}
	var x xmlSchema
	if err := xml.Unmarshal(text, &x); err != nil {
		return nil, err
	}
	if src.amend != nil {
		if err := src.amend(&x); err != nil {
			return nil, err
		}
	}
	return newSchema(src, &x)
}

// addNewerClusterFields brings the jar's cluster schema from version 14 to 17.
// Each field extends its message's block, so older peers skip it.
func addNewerClusterFields(x *xmlSchema) error {
	if x.Version != 14 {
		return fmt.Errorf("schema version is %d, want 14", x.Version)
	}
	x.Version = 17
	for message, f := range map[string]xmlField{
		"NewLeadershipTerm": {Name: "commitPosition", Type: "int64", Since: 15},
		"JoinLog":           {Name: "isStandby", Type: "BooleanType", Since: 16},
		"BackupQuery":       {Name: "logPosition", Type: "int64", Since: 16},
		// A module that predates the field always waits for the acknowledgement.
		"ServiceTerminationPosition": {Name: "ackRequired", Type: "BooleanType", Since: 17, absent: "true"},
	} {
		i := slices.IndexFunc(x.Messages, func(m xmlBlock) bool { return m.Name == message })
		if i < 0 {
			return fmt.Errorf("no message %s", message)
		}
		x.Messages[i].Fields = append(x.Messages[i].Fields, f)
	}
	return nil
}
