//go:build peers

package rig

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
)

// StartPostgres starts Debian's PostgreSQL on loopback with an empty database, and returns its URL.
func StartPostgres(t *testing.T) string {
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(servers) == 0 {
		t.Fatal("This needs PostgreSQL; on Debian, install postgresql.")
	}
	// The test's own folder is closed to other users.
	folder, err := os.MkdirTemp("", "secondhand-postgres")
	Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	password, port := rand.Text(), nextPort()
	Check(t, os.WriteFile(filepath.Join(folder, "password"), []byte(password), 0o644))

	var as syscall.SysProcAttr
	if os.Getuid() == 0 { // PostgreSQL does not run as root
		owner, err := user.Lookup("postgres")
		Check(t, err)
		uid, _ := strconv.Atoi(owner.Uid)
		gid, _ := strconv.Atoi(owner.Gid)
		Check(t, os.Chown(folder, uid, gid))
		as.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(filepath.Dir(servers[0]), name), args...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = folder, []string{"LC_ALL=C"}, &as
		return cmd
	}
	if out, err := command("initdb", "-D", "data", "--username=bank", "--pwfile=password", "--auth=scram-sha-256", "--no-sync").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	server := command("postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "")
	server.Stderr = t.Output()
	Check(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Signal(syscall.SIGQUIT) // ends its children too
		_ = server.Wait()
	})
	url := fmt.Sprintf("postgres://bank:%s@127.0.0.1:%s/postgres?sslmode=disable", password, port)
	Await(t, "PostgreSQL", func() (string, bool) {
		conn, err := pgx.Connect(t.Context(), url)
		if err != nil {
			return err.Error(), false
		}
		return "", conn.Close(t.Context()) == nil
	})
	return url
}
