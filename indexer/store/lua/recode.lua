#!lua
-- Replace stored codes, but only where the bag is still the one that they were made from.
-- ARGV holds pairs: an id, then the bag's digest followed by the new codes.
local rewritten = 0
for i = 1, #ARGV, 2 do
  local record = redis.call('HGET', KEYS[1], ARGV[i])
  if record and #record >= 11 then  -- a damaged one may lack even its header
    local codes, version, info, patches, at = struct.unpack('<HBI4I4', record)
    local digest = at + codes + version + info + patches
    if record:sub(digest, digest + 7) == ARGV[i + 1]:sub(1, 8) then
      local header = struct.pack('<HBI4I4', #ARGV[i + 1] - 8, version, info, patches)
      redis.call('HSET', KEYS[1], ARGV[i], header .. ARGV[i + 1]:sub(9) .. record:sub(at + codes))
      rewritten = rewritten + 1
    end
  end
end
return rewritten
