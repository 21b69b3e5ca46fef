package cli

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gofrs/flock"
)

// note tells this user's commands about a server on this machine. It counts only while the server holds the
// lock beside it: the system drops that however the process ends, whereas a pid or a port can be reused.
type note struct {
	URL string `json:"url"`
	// Listen is the address that the server is bound to.
	Listen netip.AddrPort `json:"listen"`
	Data   string         `json:"data"`
	// Key is set when the root key came from the environment, and so is not in the data folder.
	Key string `json:"key,omitempty"`
}

const lockSuffix = ".lock"

// noteFolder follows the XDG rule for state, and Windows's.
func (a *app) noteFolder() (string, error) {
	for _, base := range [][2]string{{"XDG_STATE_HOME", ""}, {"LOCALAPPDATA", ""}, {"HOME", ".local/state"}} {
		if dir := a.Getenv(base[0]); filepath.IsAbs(dir) {
			return filepath.Join(dir, base[1], "secondhand", "servers"), nil
		}
	}
	return "", errors.New("there is no home directory")
}

// leaveNote publishes n until remove is called or the process ends.
func (a *app) leaveNote(n note) (remove func(), err error) {
	folder, err := a.noteFolder()
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(n)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	a.notes() // clears away those of killed servers
	path := filepath.Join(folder, rand.Text()+".json")
	lock := flock.New(path + lockSuffix)
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	remove = func() { discardNote(path, lock) }
	if err := os.WriteFile(path, text, 0o600); err != nil {
		remove()
		return nil, err
	}
	return remove, nil
}

// discardNote may fail unnoticed: a note with no lock is ignored anyway.
func discardNote(path string, lock *flock.Flock) {
	_ = os.Remove(path)
	_ = lock.Close()
	_ = os.Remove(lock.Path())
}

// notes returns the notes of running servers, and removes the rest.
func (a *app) notes() []note {
	folder, err := a.noteFolder()
	if err != nil {
		return nil
	}
	files, _ := os.ReadDir(folder) // no folder, no notes
	var live []note
	for _, file := range files {
		path := filepath.Join(folder, file.Name())
		if filepath.Ext(path) != ".json" {
			continue
		}
		lock := flock.New(path + lockSuffix)
		if stale, err := lock.TryRLock(); stale {
			discardNote(path, lock)
		} else if n, ok := readNote(path); ok && err == nil {
			live = append(live, n)
		}
	}
	return live
}

func readNote(path string) (n note, ok bool) {
	text, err := os.ReadFile(path)
	ok = err == nil && json.Unmarshal(text, &n) == nil
	return n, ok
}

// answersAt reports whether address is a way to write this server's.
func (n note) answersAt(address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" || strings.Trim(u.Path, "/") != "" || u.Port() != strconv.Itoa(int(n.Listen.Port())) {
		return false
	}
	bound := n.Listen.Addr()
	if strings.EqualFold(u.Hostname(), "localhost") {
		return bound.IsUnspecified() || bound == netip.IPv6Loopback() || bound == netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	host, err := netip.ParseAddr(u.Hostname())
	return err == nil && (host == bound || bound.IsUnspecified() && (host.IsLoopback() || host.IsUnspecified()))
}
