package clustertool

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/skein/skein/internal/codec/clustermark"
	"github.com/skein/skein/internal/console"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/markfile"
)

// Component is what a mark file says about a consensus module, a service container or a backup.
type Component struct {
	Type string `json:"type"`
	// Writer is Skein or Java.
	Writer       string    `json:"writer"`
	PID          int64     `json:"pid"`
	Active       bool      `json:"active"`
	Started      time.Time `json:"started"`
	LastActivity time.Time `json:"lastActivity,omitzero"`

	ClusterID       int32  `json:"clusterId"`
	MemberID        int32  `json:"memberId"`
	ServiceID       int32  `json:"serviceId"`
	ServiceName     string `json:"serviceName"`
	Authenticator   string `json:"authenticator"`
	AeronDir        string `json:"aeronDir"`
	ControlChannel  string `json:"controlChannel"`
	IngressChannel  string `json:"ingressChannel"`
	IngressStreamID int32  `json:"ingressStreamId"`
	ArchiveStreamID int32  `json:"archiveStreamId"`
	ServiceStreamID int32  `json:"serviceStreamId"`
	ModuleStreamID  int32  `json:"consensusModuleStreamId"`
	MarkFile        string `json:"markFile"`

	mark        *markfile.Mark
	servicesDir string
}

func readComponent(place markfile.Place) (*Component, error) {
	mark, err := markfile.Read(disk.OS, place)
	if err != nil {
		return nil, err
	}
	var h clustermark.MarkFileHeader
	if _, err := h.Decode(mark.Header); err != nil {
		return nil, fmt.Errorf("read %q: %w", mark.Path, err)
	}
	c := &Component{
		Type: mark.Kind.String(), Writer: "Skein", PID: mark.PID, Active: mark.Running(time.Now()),
		Started: mark.Started.UTC(), LastActivity: mark.Activity.UTC(),
		ClusterID: h.ClusterID, MemberID: h.MemberID, ServiceID: h.ServiceID, ServiceName: string(h.ServiceName),
		Authenticator: string(h.Authenticator), AeronDir: string(h.AeronDirectory),
		ControlChannel: string(h.ControlChannel), IngressChannel: string(h.IngressChannel), IngressStreamID: h.IngressStreamID,
		ArchiveStreamID: h.ArchiveStreamID, ServiceStreamID: h.ServiceStreamID, ModuleStreamID: h.ConsensusModuleStreamID,
		MarkFile: mark.Path, mark: mark, servicesDir: string(h.ServicesClusterDir),
	}
	if mark.Foreign {
		c.Writer = "Java"
	}
	return c, nil
}

func (c *Component) name() string {
	switch c.mark.Kind {
	case markfile.Container:
		return fmt.Sprintf("service %d", c.ServiceID)
	case markfile.Backup:
		return "backup"
	default:
		return fmt.Sprintf("member %d", c.MemberID)
	}
}

// owner is the consensus module or the backup.
func (t *Tool) owner() (*Component, error) {
	c, err := readComponent(t.place())
	return c, t.notAMember(err)
}

// components lists the owner, if the directory has one, and then the services by id.
func (t *Tool) components() ([]*Component, error) {
	var owners, services []*Component
	dir := t.Dir
	owner, ownerErr := t.owner()
	if ownerErr == nil {
		owners = append(owners, owner)
	} else if !errors.Is(ownerErr, fs.ErrNotExist) {
		return nil, ownerErr
	}
	ids := serviceIDs(dir)
	// The mark names the services' directory in full, which misleads in a copy, so that comes second.
	if len(ids) == 0 && ownerErr == nil && filepath.IsAbs(owner.servicesDir) {
		dir = owner.servicesDir
		ids = serviceIDs(dir)
	}
	for _, id := range ids {
		service, err := readComponent(markfile.Place{Kind: markfile.Container, ServiceID: id, Dir: dir})
		if err != nil {
			return nil, err
		}
		services = append(services, service)
	}
	if len(owners)+len(services) == 0 {
		return nil, ownerErr
	}
	return append(owners, services...), nil
}

// serviceIDs finds mark files and links to them. A directory that cannot be listed has none.
func serviceIDs(dir string) (ids []int32) {
	names, _ := disk.OS.List(dir)
	for _, name := range names {
		var id int32
		var extension string
		if _, err := fmt.Sscanf(name, "cluster-mark-service-%d.%s", &id, &extension); err == nil && (extension == "dat" || extension == "lnk") {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// Describe prints the mark files of the module or backup, and of the services.
func (t *Tool) Describe() error {
	components, err := t.components()
	if err != nil {
		return err
	}
	return t.Print(components, func(w io.Writer) {
		for i, c := range components {
			if i > 0 {
				console.Row(w)
			}
			c.writeFields(w)
		}
	})
}

func (c *Component) writeFields(w io.Writer) {
	state := "running"
	if !c.Active {
		state = "not running"
	}
	console.Row(w, fmt.Sprintf("%s: %s of cluster %d, %s, pid %d, %s", c.Type, c.name(), c.ClusterID, c.Writer, c.PID, state))
	console.Row(w, "  started", console.Clock(c.Started))
	console.Row(w, "  last active", console.Clock(c.LastActivity))
	console.Row(w, "  mark file", c.MarkFile)
	console.Row(w, "  media driver", c.AeronDir)
	console.Row(w, "  archive stream", c.ArchiveStreamID)
	switch c.mark.Kind {
	case markfile.Backup:
		return
	case markfile.Container:
		console.Row(w, "  name", c.ServiceName)
	default:
		console.Row(w, "  ingress", fmt.Sprintf("%s, stream %d", c.IngressChannel, c.IngressStreamID))
		console.Row(w, "  authenticator", cmp.Or(c.Authenticator, "-"))
	}
	console.Row(w, "  control", fmt.Sprintf("%s, stream %d to services and %d to the module", c.ControlChannel, c.ServiceStreamID, c.ModuleStreamID))
}

// PID prints the process id of the module or backup that last ran in the directory.
func (t *Tool) PID() error {
	owner, err := t.owner()
	if err != nil {
		return err
	}
	return t.Print(owner, func(w io.Writer) { console.Row(w, owner.PID) })
}

// Errors prints the error logs of the components, and their driver's if that is still there.
func (t *Tool) Errors() error {
	components, err := t.components()
	if err != nil {
		return err
	}
	var logs []console.ErrorLog
	for _, c := range components {
		logs = append(logs, console.ErrorLog{Component: c.name(), Errors: c.mark.Errors})
	}
	return t.PrintErrors(components[0].AeronDir, logs...)
}
