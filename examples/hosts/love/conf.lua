local love = require "love"

function love.conf(settings)
  settings.window.title = "Moonflow ripple tank"
  settings.window.width, settings.window.height = 960, 540
  settings.modules.audio = false
end

-- LÖVE's own handler keeps the window open on an error, so a run of FRAMES would never end.
function love.errorhandler(message)
  io.stderr:write(tostring(message), "\n")
  return function() return 1 end
end
