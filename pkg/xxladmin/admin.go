// Package xxladmin serves XXL-JOB's admin form API, in its 2.x and 3.x forms, and the routes that executors call.
package xxladmin

import (
	"cmp"
	"log/slog"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
	"github.com/secondhand-scheduler/secondhand/pkg/fleet/fleethttp"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
	"github.com/secondhand-scheduler/secondhand/pkg/schedule"
	"github.com/secondhand-scheduler/secondhand/pkg/scheduler"
	"github.com/secondhand-scheduler/secondhand/pkg/secret"
)

// contextPath is where XXL-JOB lives up to release 3.4.0. Every route answers with it and without.
const contextPath = "/xxl-job-admin"

// executorPrefix starts the paths that executors call.
const executorPrefix = "/api/"

var (
	errNoZone    = problem.Template{Code: "xxl.zone_missing", Message: "the XXL-JOB admin routes need a time zone, and none is set", Fix: "set the deployment's XXL-JOB zone to the one that XXL-JOB ran in, such as Asia/Shanghai"}
	errNoRoute   = problem.Template{Kind: problem.NotFound, Code: "xxl.route_not_found", Message: "there is nothing at {path}", Fix: "see docs/xxl-api.md for the routes"}
	errPostOnly  = problem.Template{Code: "xxl.post_only", Message: "this path does not take {method}", Fix: "use POST"}
	errCrossSite = problem.Template{Kind: problem.Forbidden, Code: "xxl.cross_site", Message: "a browser may call this only from a page of the same origin", Fix: "call it from a server or a script"}
)

// Config is what the handler works with.
type Config struct {
	Scheduler *scheduler.Scheduler
	Access    *access.Service
	Secrets   *secret.Vault
	// Zone is the IANA zone of crons and of times with no offset. While it is empty, the form API only asks for one.
	Zone string
	// Token is the secret shared with executors.
	Token string
	// Log defaults to slog.Default().
	Log *slog.Logger
}

type server struct {
	Config
	executors http.Handler
	// Either location or zoneFault is set.
	location  *time.Location
	zoneFault error
	// numbering lines up this process's requests for job ids, which would otherwise race for one counter.
	numbering sync.Mutex
}

// route is one operation of the form API. One that sets neither need nor public is refused to everyone.
type route struct {
	// need must be held in some group. The handler checks it in the groups that it touches.
	need   access.Action
	public bool
	// post refuses other methods.
	post bool
	// old marks a name that only the releases before 3.3 have.
	old    bool
	handle func(*call) (any, error)
}

var routes = map[string]route{
	"/login":          {public: true, post: true, handle: (*call).login},
	"/auth/doLogin":   {public: true, post: true, handle: (*call).login},
	"/logout":         {public: true, post: true, handle: (*call).logout},
	"/auth/logout":    {public: true, post: true, handle: (*call).logout},
	loginPage:         {public: true, handle: (*call).askForLogin},
	"/user/updatePwd": {need: access.UseAccount, old: true, handle: (*call).changePassword},
	"/auth/updatePwd": {need: access.UseAccount, handle: (*call).changePassword},

	"/jobinfo/pageList":        {need: access.UseAccount, handle: (*call).listJobs},
	"/jobinfo/add":             {need: access.EditJobs, old: true, handle: (*call).addJob},
	"/jobinfo/insert":          {need: access.EditJobs, handle: (*call).addJob},
	"/jobinfo/update":          {need: access.EditJobs, handle: (*call).updateJob},
	"/jobinfo/remove":          {need: access.EditJobs, old: true, handle: (*call).removeJob},
	"/jobinfo/delete":          {need: access.EditJobs, handle: (*call).removeJob},
	"/jobinfo/start":           {need: access.RunJobs, handle: (*call).startJob},
	"/jobinfo/stop":            {need: access.RunJobs, handle: (*call).stopJob},
	"/jobinfo/trigger":         {need: access.RunJobs, handle: (*call).triggerJob},
	"/jobinfo/nextTriggerTime": {need: access.UseAccount, handle: (*call).nextTimes},
	"/jobcode/save":            {need: access.EditJobs, handle: (*call).saveCode},

	// A group's appname and addresses decide whose machines run its code, so its own admin may not change them.
	"/jobgroup/pageList": {need: access.UseAccount, handle: (*call).listGroups},
	"/jobgroup/loadById": {need: access.View, handle: (*call).loadGroup},
	"/jobgroup/save":     {need: access.ManageGroups, old: true, handle: (*call).addGroup},
	"/jobgroup/insert":   {need: access.ManageGroups, handle: (*call).addGroup},
	"/jobgroup/update":   {need: access.ManageGroups, handle: (*call).updateGroup},
	"/jobgroup/remove":   {need: access.ManageGroups, old: true, handle: (*call).removeGroup},
	"/jobgroup/delete":   {need: access.ManageGroups, handle: (*call).removeGroup},

	"/joblog/pageList":       {need: access.UseAccount, handle: (*call).listRuns},
	"/joblog/getJobsByGroup": {need: access.View, old: true, handle: (*call).jobsOfGroup},
	"/joblog/logDetailCat":   {need: access.View, handle: (*call).readLog},
	"/joblog/logKill":        {need: access.RunJobs, handle: (*call).kill},
	"/joblog/clearLog":       {need: clearHistory, handle: (*call).clearRuns},
	"/chartInfo":             {need: access.UseAccount, handle: (*call).chart},

	"/user/pageList": {need: access.ManageUsers, handle: (*call).listUsers},
	"/user/add":      {need: access.ManageUsers, old: true, handle: (*call).addUser},
	"/user/insert":   {need: access.ManageUsers, handle: (*call).addUser},
	"/user/update":   {need: access.ManageUsers, handle: (*call).updateUser},
	"/user/remove":   {need: access.ManageUsers, old: true, handle: (*call).removeUser},
	"/user/delete":   {need: access.ManageUsers, handle: (*call).removeUser},
}

// New returns the handler for the paths that Owns accepts.
func New(cfg Config) http.Handler {
	cfg.Log = cmp.Or(cfg.Log, slog.Default())
	s := &server{Config: cfg, executors: fleethttp.Handler(cfg.Scheduler.Fleet, cfg.Scheduler.Engine, cfg.Token)}
	switch zoned, err := schedule.Parse("manual", cfg.Zone); {
	case cfg.Zone == "":
		s.zoneFault = errNoZone.At("", nil)
	case err != nil:
		s.zoneFault = err
	default:
		s.location = zoned.Location()
	}
	return s
}

// Owns reports whether a URL path belongs to the handler. Ask before any http.ServeMux, which redirects doubled slashes.
func Owns(urlPath string) bool {
	context, rest := splitPath(urlPath)
	_, known := routes[rest]
	return known || context != "" || strings.HasPrefix(rest, executorPrefix)
}

// splitPath collapses doubled slashes, and takes off the context path if there is one.
func splitPath(urlPath string) (context, rest string) {
	rest = path.Clean("/" + urlPath)
	if strings.HasPrefix(rest+"/", contextPath+"/") {
		return contextPath, rest[len(contextPath):]
	}
	return "", rest
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := &call{server: s, ctx: r.Context(), w: w, r: r}
	c.context, c.path = splitPath(r.URL.Path)
	rt, known := routes[c.path]
	switch {
	case strings.HasPrefix(c.path, executorPrefix):
		r = r.Clone(r.Context())
		r.URL.Path, r.URL.RawPath = c.path, ""
		s.executors.ServeHTTP(w, r)
	case !known:
		c.refuse(http.StatusNotFound, errNoRoute.At("", problem.Args{"path": r.URL.Path}))
	case crossSite(r):
		c.refuse(http.StatusForbidden, errCrossSite.At("", nil))
	case rt.post && r.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		c.refuse(http.StatusMethodNotAllowed, errPostOnly.At("", problem.Args{"method": r.Method}))
	case s.zoneFault != nil:
		c.refuse(http.StatusOK, s.zoneFault)
	default:
		c.serve(rt)
	}
}

var sameOrigin = http.NewCrossOriginProtection()

// crossSite judges every request as a POST, since a GET changes things here too.
// That also makes a link opened from outside the browser unsafe.
func crossSite(r *http.Request) bool {
	asPost := *r
	asPost.Method = http.MethodPost
	return sameOrigin.Check(&asPost) != nil || r.Header.Get("Sec-Fetch-Site") == "none"
}

// serve decides who is calling and whether they may, and only then looks at what they sent.
func (c *call) serve(rt route) {
	var err error
	if !rt.public {
		if err = c.authenticate(); isKind(err, problem.Unauthenticated) {
			c.turnAway(rt)
			return
		}
		if err == nil && rt.need != access.UseAccount {
			err = c.who.CheckAny(rt.need)
		}
	}
	if err == nil {
		err = c.readForm()
	}
	var result any
	if err == nil {
		result, err = rt.handle(c)
	}
	if err != nil {
		c.refuse(http.StatusOK, err)
		return
	}
	c.succeed(result)
}

func isKind(err error, kind problem.Kind) bool {
	faults := problem.All(err)
	return len(faults) > 0 && faults[0].Kind == kind
}
