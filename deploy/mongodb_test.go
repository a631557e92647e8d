package deploy_test

import (
	"encoding/binary"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/deploy"
	"github.com/opslog/opslog/events/record"
)

// An OP_MSG has a header, flags and the kind of its section before its document.
const beforeDocument = 21

var (
	uninitiated  = helloReply("", false, false)
	shuttingDown = bson.D{{Key: "ok", Value: 0.0}, {Key: "errmsg", Value: "The server is in quiesce mode"}}
)

func helloReply(set string, primary, secondary bool) bson.D {
	reply := bson.D{{Key: "topologyVersion", Value: bson.M{"processId": bson.ObjectID{0xe2, 1, '\n', 0, 0xff, '\\', 0xc3}}}}
	if set != "" {
		reply = append(reply, bson.E{Key: "setName", Value: set})
	}
	return append(reply, bson.D{{Key: "isWritablePrimary", Value: primary}, {Key: "secondary", Value: secondary}, {Key: "ok", Value: 1.0}}...)
}

// serveHello gives each connection the next reply. For nil, or with none left, it hangs up.
func serveHello(t *testing.T, replies []bson.D) (port string, connections *atomic.Int32) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	answer := func(conn net.Conn, n int) {
		defer conn.Close()
		request := make([]byte, 52)
		if _, err := io.ReadFull(conn, request); err != nil || n >= len(replies) || replies[n] == nil {
			return
		}
		if command := bson.Raw(request[beforeDocument:]).String(); command != `{"hello": {"$numberInt":"1"},"$db": "admin"}` {
			t.Errorf("the command is %s", command)
		}
		document, err := bson.Marshal(replies[n])
		if err != nil {
			t.Error(err)
		}
		reply := append(request[:beforeDocument], document...)
		binary.LittleEndian.PutUint32(reply, uint32(len(reply)))
		_, _ = conn.Write(reply)         // The script's answer shows a failure.
		_, _ = io.Copy(io.Discard, conn) // A server does not hang up first.
	}
	connections = new(atomic.Int32)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			answer(conn, int(connections.Add(1))-1)
		}
	}()
	_, port, _ = net.SplitHostPort(listener.Addr().String())
	return port, connections
}

// runMongoDB runs a task of the shipped script as the one founder of a set. Its shell only prints its task.
func runMongoDB(t *testing.T, shell, task string, replies ...bson.D) (out string, connections int, err error) {
	manifest, err := fs.ReadFile(deploy.Definitions, "mongodb.yaml")
	if err != nil {
		t.Fatal(err)
	}
	definition := unstructured.Unstructured{Object: decodeAll(t, strings.NewReader(string(manifest)))[0]}
	port, count := serveHello(t, replies)
	dir := t.TempDir()
	script := record.InlineFiles(definition.GetAnnotations(), "scripts")["member.sh"]
	script = strings.NewReplacer("27017", port, "localhost", "127.0.0.1", "/tmp", dir).Replace(script)
	bash, err := exec.LookPath("bash")
	if err != nil {
		t.Skip("the script needs bash, which is not on PATH")
	}
	programs := map[string]string{
		"mongosh": `echo "mongosh $TASK"`, "mongod": "", "sleep": "", "member.sh": script, "bash": "exec " + bash + ` "$@"`,
	}
	for name, text := range programs {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+text), 0o700); err != nil { //nolint:gosec // They are programs.
			t.Fatal(err)
		}
	}
	cmd := exec.CommandContext(t.Context(), shell, filepath.Join(dir, "member.sh"), task)
	cmd.Env = []string{"PATH=" + dir, "LC_ALL=C.UTF-8", "POD_NAME=127", "MEMBERS=127.0.0.1", "FOUNDER=true", "POD_IP=127.0.0.1",
		"MEMBER_KEY=k", "REPLICA_SET=docs"}
	printed, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(printed)), int(count.Load()), err
}

func TestMongoDBRoleProbeStartsNoShell(t *testing.T) {
	const failure = "mongod does not say what its role is"
	for name, c := range map[string]struct {
		reply bson.D
		want  string
	}{
		"primary":       {helloReply("docs", true, false), "primary"},
		"secondary":     {helloReply("docs", false, true), "secondary"},
		"syncing":       {helloReply("docs", false, false), "none"},
		"in no set":     {uninitiated, "none"},
		"shutting down": {shuttingDown, failure},
		"hangs up":      {nil, failure},
	} {
		out, connections, err := runMongoDB(t, "bash", "role", c.reply)
		if out != c.want || connections != 1 || (err != nil) != (c.want == failure) {
			t.Errorf("%s: got %q and %v after %d connections, want %q", name, out, err, connections, c.want)
		}
	}
}

// A changed script reaches the pods that run, and those of an earlier definition call it with sh.
func TestMongoDBRoleProbeWorksInAnOlderPod(t *testing.T) {
	if out, _, err := runMongoDB(t, "sh", "role", helloReply("docs", true, false)); out != "primary" || err != nil {
		t.Errorf("got %q and %v", out, err)
	}
}

func TestMongoDBFounderStartsAShellOnlyToFound(t *testing.T) {
	formed := helloReply("docs", false, true)
	// Each round asks the founder's own server, and then each member.
	for name, c := range map[string]struct {
		replies []bson.D
		want    string
	}{
		"new set":            {[]bson.D{nil, nil, uninitiated, nil, uninitiated, uninitiated}, "mongosh found"},
		"formed":             {[]bson.D{nil, formed}, ""},
		"formed by the rest": {[]bson.D{uninitiated, formed}, ""},
	} {
		out, connections, err := runMongoDB(t, "bash", "start", c.replies...)
		if err != nil || out != c.want || connections != len(c.replies) {
			t.Errorf("%s: got %q and %v after %d connections, want %q", name, out, err, connections, c.want)
		}
	}
}
