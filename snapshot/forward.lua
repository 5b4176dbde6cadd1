-- Chooses the cluster for a CONNECT, or for a request that names a URL outside the mesh. "" refuses it.
-- forward.go defines SELF, PASSTHROUGH, HOLDS_ALL, the range of admin ports, and the sets SERVICES, HOSTS and OWN_PORTS.

local function is_service(route, host)
  if host ~= "localhost" and not host:find("[.:]") then return true end
  return SERVICES[host] or (HOLDS_ALL and route:getCluster(host))
end

local function is_allowed(host)
  for dot in host:gmatch("()%.") do
    if HOSTS["*" .. host:sub(dot)] then return true end
  end
  return HOSTS["*"] or HOSTS[host]
end

function envoy_on_route(route)
  local authority = route:headers():get(":authority"):lower()
  local host, port = authority:match("^(.*):(%d+)$")
  host, port = (host or authority):gsub("%.$", ""), tonumber(port or "80")
  -- Envoy reads ports more loosely, as in host:+9901, so anything but a plain host and port is refused.
  if port < 1 or port > 65535 or not (host:find("^[%w._-]*[%w_-]$") or host:find("^%[[%x:.]+%]$")) then return "" end
  if is_service(route, host) then
    -- A tunnel to port 443 would carry TLS, in which the sidecar cannot read requests.
    return port == 443 and route:headers():get(":method") == "CONNECT" and "" or SELF
  end
  -- These ports are refused on every host, since any name may resolve to this machine.
  if OWN_PORTS[tostring(port)] or (port >= FIRST_ADMIN_PORT and port <= LAST_ADMIN_PORT) then return "" end
  return is_allowed(host) and PASSTHROUGH or ""
end
